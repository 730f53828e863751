"""Portraits and ground truth of the recording of a crowd at a door."""

import base64
import json

import av
import cv2
import numpy as np

from models.boxes import compute_iou, interpolate_boxes

PORTRAIT_MARGIN = 0.4  # Of the face's size, on each side.


class PortalRecording:
    """The video at `path` and its `appearances`: dicts of `person` and `boxes`."""

    def __init__(self, data_directory):
        directory = data_directory / "shows" / "portal"
        [(file_name, truth)] = json.loads((directory / "truth.json").read_text()).items()
        self.path, self.appearances = directory / file_name, truth["tracks"]

    def crop_portraits(self, names, min_time_s=0.0):
        """Return, by name, a base64 JPEG of the largest face from `min_time_s` on that is well inside the frame."""
        rows = {}
        for name in names:
            boxes = [box for item in self.appearances if item["person"] == name for box in item["boxes"]]
            boxes = [box for box in boxes if box[0] >= min_time_s and box[2] + box[4] < 0.85 and box[1] + box[3] < 0.95]
            rows[name] = max(boxes, key=lambda box: box[3])
        portraits = {}
        with av.open(self.path) as container:
            for frame in container.decode(video=0):
                for name, (time_s, *box) in rows.items():
                    if name not in portraits and frame.time >= time_s - 0.01:
                        portraits[name] = _crop_portrait(frame.to_ndarray(format="bgr24"), np.array(box))
        return portraits

    def find_people(self, time_s, box, tolerance_s=0.0):
        """Return the people whose face overlaps `box` within `tolerance_s` of `time_s`, best overlap first."""
        ious = {}
        for appearance in self.appearances:
            boxes = np.array(appearance["boxes"])
            if boxes[0, 0] - 0.15 - tolerance_s <= time_s <= boxes[-1, 0] + 0.15 + tolerance_s:
                times_s = np.linspace(time_s - tolerance_s, time_s + tolerance_s, 9)
                iou = compute_iou(interpolate_boxes(boxes, times_s), np.array(box)).max()
                ious[appearance["person"]] = max(iou, ious.get(appearance["person"], 0))
        return sorted((name for name in ious if ious[name] > 0.3), key=ious.get, reverse=True)


def _crop_portrait(image, box):
    size_px = np.array(image.shape[1::-1])
    left, top = np.maximum(0, (box[:2] - PORTRAIT_MARGIN * box[2:]) * size_px).astype(int)
    right, bottom = ((box[:2] + (1 + PORTRAIT_MARGIN) * box[2:]) * size_px).astype(int)
    return base64.b64encode(cv2.imencode(".jpg", image[top:bottom, left:right])[1]).decode()
