"""Random sequences of all operations and file changes, checked against `LibraryModel` after every step."""

import base64
import copy
import itertools
import os
import random
import shutil
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from streamer.errors import BadRequestError, ConflictError, NotFoundError
from streamer.library import backup
from streamer.service import enrollment
from streamer.service.dispatcher import Service
from streamer.service.manual_tracks import ManualTrackHandlers
from streamer.settings import Settings
from tests.service.test_erasure import find_on_disk
from tests.support.library_model import Answer, Face, LibraryModel
from tests.support.paths import CACHE_DIRECTORY
from tests.support.simulated_files import (
    TRACK_DURATION_S,
    TRACK_INTERVAL_S,
    create_identity,
    index_directories,
    write_simulated_video,
)
from tests.support.synthetic import LibraryBuilder

SEED_COUNT = 8
STEP_COUNT = 100
CLIENTS = [None, "left", "right"]
IDENTITY_COUNT = 5
# An undo of these is refused while a later answer depends on them.
DEPENDED_ON_OPS = ("rename", "merge", "split_track", "add_appearance")
# The boxes of all recordings overlap, and their `left` tells them apart.
LEFT_PER_RECORDING = 0.002


class Simulation:
    """Applies each step to a library and to the model. A step whose precondition fails does nothing."""

    def __init__(self, directory, seed):
        self.directory, self.rng, self.model = directory, random.Random(seed), LibraryModel()
        self.drives = [directory / "media" / name for name in ("a", "b")]
        self.serial_numbers, self.identity_seeds = itertools.count(1), []
        self.sidecar_names, self.sent_requests, self.snapshot = set(), [], None
        (directory / "library").mkdir()
        self.open_library()
        for drive in self.drives:
            drive.mkdir(parents=True)
            self.call("add", source=str(drive))
        for _ in range(4):
            self.create_file()

    def open_library(self):
        self.service = Service(Settings(library=self.directory / "library", cache=CACHE_DIRECTORY))
        self.library, self.call = LibraryBuilder(self.service, next(self.serial_numbers)), self.service.call

    def close(self):
        self.service.close()

    def get_tracks(self):
        """Return the library's visible tracks by `Face`."""
        tracks = self.call("tracks", boxes=True)["tracks"]
        tracks_by_face = {
            Face(round(track["boxes"][0][1] / LEFT_PER_RECORDING), track["start_s"], track["end_s"]): track
            for track in tracks
        }
        assert len(tracks_by_face) == len(tracks)
        return tracks_by_face

    def get_active_answers(self):
        entries = self.call("history", limit=10_000)["answers"]
        return {entry["answer"]: (entry["op"], entry["client"]) for entry in entries if entry["state"] == "active"}

    def check_invariants(self):
        model, tracks = self.model, self.get_tracks()
        assert tracks.keys() == model.get_visible_faces()
        labels = {face: name for face, name in model.get_labels().items() if face in tracks}
        assert {face: track["person"] for face, track in tracks.items() if track["named_by"] == "answer"} == labels
        expected = {
            key: (answer.op, answer.client) for key, answer in model.answers.items() if answer.state == "active"
        }
        active_answers = self.get_active_answers()
        assert self.call("status")["answers"] == len(active_answers)
        # After its faces are erased, `not_a_face` may still apply to the questions about the rest of their group.
        for key, answer in model.answers.items():
            if answer.state == "erased" and answer.op in ("not_a_face", "reinstate"):
                active_answers.pop(key, None)
        assert active_answers == expected
        portrait_names = sorted(name for face, name in model.get_labels().items() if face.recording < 0)
        assert sorted(portrait["name"] for portrait in self.call("portraits")["portraits"]) == portrait_names
        patterns = [spelling.encode() for name in model.erased_names for spelling in (name, name.lower())]
        assert find_on_disk(self.library, patterns) == []

    # Files.

    def create_path(self):
        drive = self.rng.choice([drive for drive in self.drives if drive.exists()])
        (directory := drive / self.rng.choice("xyz")).mkdir(exist_ok=True)
        return directory / f"{next(self.serial_numbers)}.mp4"

    def choose_path(self, *mappings):
        paths = [path for mapping in mappings for path in mapping if path.exists()]
        return self.rng.choice(paths) if paths else None

    def write_recording(self, path, recording, title=None):
        left, seeds = recording * LEFT_PER_RECORDING, self.identity_seeds[recording]
        write_simulated_video(path, seeds, left=left, duration_s=60 + recording, title=title)

    def create_recording(self, path, identity_seeds):
        self.identity_seeds.append(identity_seeds)
        recording = len(self.identity_seeds) - 1
        self.write_recording(path, recording)
        index_directories(self.library)
        starts_s = [index * TRACK_INTERVAL_S for index in range(len(identity_seeds))]
        return recording, {Face(recording, start_s, start_s + TRACK_DURATION_S) for start_s in starts_s}

    def create_file(self):
        path = self.create_path()
        self.model.recordings[path], faces = self.create_recording(path, self.rng.choices(range(IDENTITY_COUNT), k=3))
        self.model.faces |= faces

    def copy_file(self):
        if path := self.choose_path(self.model.recordings):
            self.model.recordings[copy_path := shutil.copy(path, self.create_path())] = self.model.recordings[path]
            os.utime(copy_path, (0, 60 * next(self.serial_numbers)))
            index_directories(self.library)

    def move_file(self):
        if path := self.choose_path(self.model.recordings, self.model.removed_recordings):
            recordings = self.model.recordings if path in self.model.recordings else self.model.removed_recordings
            recordings[path.rename(self.create_path())] = recordings.pop(path)
            index_directories(self.library)

    def choose_uncopied_file(self, *mappings):
        recordings = self.model.recordings | self.model.removed_recordings
        path = self.choose_path(*mappings)
        is_uncopied = path and list(recordings.values()).count(recordings[path]) == 1
        return (path, recordings[path]) if is_uncopied else (None, None)

    def edit_tags(self):
        path, recording = self.choose_uncopied_file(self.model.recordings, self.model.removed_recordings)
        if path:
            self.write_recording(path, recording, title=str(next(self.serial_numbers)))
            index_directories(self.library)

    def overwrite_and_revert(self):
        path, recording = self.choose_uncopied_file(self.model.recordings)
        if path:
            content, seed = path.read_bytes(), 1000 * next(self.serial_numbers)
            _, faces = self.create_recording(path, [seed, seed + 1])
            tracks = self.get_tracks()
            assert [tracks[face]["named_by"] == "answer" for face in faces] == [False, False]
            assert recording not in {face.recording for face in tracks}
            path.write_bytes(content)
            index_directories(self.library)

    def write_sidecar(self):
        names = sorted(self.model.forgotten_names) + self.call("names")["names"]
        if names and (path := self.choose_path(self.model.recordings)):
            self.sidecar_names.add(name := self.rng.choice(names))
            path.with_suffix(".nfo").write_text(f"<movie><plot>Day {next(self.serial_numbers)}: {name}</plot></movie>")
            index_directories(self.library)

    def toggle_drive(self):
        away_path, absent_drives = self.directory / "media/away", [path for path in self.drives if not path.exists()]
        if absent_drives:
            away_path.rename(absent_drives[0])
        else:
            self.rng.choice(self.drives).rename(away_path)
        index_directories(self.library)

    def reindex_sources(self):
        self.call("reindex")
        index_directories(self.library)

    # Answers.

    def send_request(self, op, **fields):
        fields["request_id"] = next(self.serial_numbers)
        reply = self.call(op, **fields)
        self.sent_requests.append((op, fields, reply.get("answer")))
        return reply

    def record_answer(self, op, fields, statements=(), **details):
        client = self.rng.choice(CLIENTS)
        self.model.answers[self.send_request(op, **fields, client=client)["answer"]] = Answer(
            op, client, list(statements), **details
        )

    def repeat_request(self):
        if self.sent_requests:
            op, fields, answer_id = self.rng.choice(self.sent_requests)
            assert self.call(op, **fields).get("answer") == answer_id

    def create_name(self):
        return f"Qx{''.join(chr(ord('a') + int(digit)) for digit in str(next(self.serial_numbers)))}zq"

    def choose_known_person(self):
        names = self.call("names")["names"]
        return self.model.resolve_merges(self.model.list_family(self.rng.choice(names))[0]) if names else None

    def choose_person(self):
        if (person := self.choose_known_person()) is None or self.rng.random() < 0.35:
            self.model.first_names.append(self.create_name())
            return len(self.model.first_names) - 1
        return person

    def choose_tracks(self, count):
        """Return up to `count` visible faces, and their track ids."""
        tracks = self.get_tracks()
        faces = self.rng.sample(sorted(tracks), min(count, len(tracks)))
        return faces, [tracks[face]["id"] for face in faces]

    def tag_tracks(self):
        faces, track_ids = self.choose_tracks(self.rng.choice([1, 1, 2]))
        if faces:
            person = self.choose_person()
            fields = {"tracks": track_ids, "name": self.model.get_name(person)}
            self.record_answer("tag", fields, [(face, "tag", person) for face in faces])

    def review_tracks(self):
        (faces, track_ids), person = self.choose_tracks(2), self.choose_known_person()
        if len(faces) == 2 and person is not None:
            fields = {"name": self.model.get_name(person), "confirm": track_ids[:1], "reject": track_ids[1:]}
            self.record_answer("review", fields, [(faces[0], "tag", person), (faces[1], "reject", person)])

    def reject_name(self):
        tracks = self.get_tracks()
        if faces := [face for face in sorted(tracks) if tracks[face]["person"]]:
            track = tracks[face := self.rng.choice(faces)]
            person = self.model.resolve_merges(self.model.list_family(track["person"])[0])
            op = self.rng.choice(["reject", "split_person"])
            links = [(face, "same", None)] if op == "split_person" else []
            self.record_answer(op, {"track": track["id"]}, [(face, "reject", person), *links])

    def answer_without_name(self):
        op = self.rng.choice(["ignore", "skip", "not_a_face", "same", "different"])
        faces, track_ids = self.choose_tracks(2)
        if len(faces) == 2:
            self.record_answer(op, {"tracks": track_ids}, [(face, op, None) for face in faces])

    def reinstate_track(self):
        for track in self.call("dismissed", kind="not_a_face")["tracks"][:1]:
            previous_faces = set(self.get_tracks())
            self.record_answer("reinstate", {"track": track["track"]})
            [face] = self.get_tracks().keys() - previous_faces
            self.model.list_active()[-1].statements.append((face, "reinstate", None))

    def split_track(self):
        faces, track_ids = self.choose_tracks(1)
        if faces and faces[0] in self.model.faces and not any(faces[0] in item for item in self.list_all_statements()):
            [face], time_s = faces, faces[0].start_s + 1
            parts = [(face._replace(end_s=time_s), "create", None), (face._replace(start_s=time_s), "create", None)]
            self.record_answer(
                "split_track", {"track": track_ids[0], "time_s": time_s}, [(face, "split_track", None), *parts]
            )

    def add_appearance(self):
        if path := self.choose_path(self.model.recordings):
            person, recording, start_s = (
                self.choose_person(),
                self.model.recordings[path],
                30 + self.rng.randrange(200) / 8,
            )
            face = Face(recording, start_s, start_s + 0.125)
            if not any(face in item for item in self.list_all_statements()):
                fields = {
                    "source": str(path),
                    "name": self.model.get_name(person),
                    "start_s": start_s,
                    "end_s": face.end_s,
                }
                fields["box"] = [recording * LEFT_PER_RECORDING, 0.2, 0.1, 0.2]
                self.record_answer("add_appearance", fields, [(face, "create", None), (face, "tag", person)])

    def list_all_statements(self):
        return [item for answer in self.model.answers.values() for item in answer.statements]

    def enroll_portrait(self):
        person, serial_number = self.choose_person(), next(self.serial_numbers)
        fields = {"name": self.model.get_name(person), "photos": [base64.b64encode(b"%d" % serial_number)]}
        portrait = Face(-1, serial_number, 0)
        self.record_answer("enroll", fields, [(portrait, "create", None), (portrait, "tag", person)])

    def rename_person(self):
        if (person := self.choose_known_person()) is not None:
            name = self.create_name()
            self.record_answer("rename", {"name": self.model.get_name(person), "to": name}, person=person, value=name)

    def merge_people(self):
        person, target = self.choose_known_person(), self.choose_known_person()
        if person != target:
            fields = {"name": self.model.get_name(person), "into": self.model.get_name(target)}
            self.record_answer("merge", fields, person=person, value=target)

    def undo_answer(self):
        """Undo by id, or a client's latest answer. A refusal must change nothing."""
        client, fields = self.rng.choice(CLIENTS), {}
        active_ids = [key for key, answer in self.model.answers.items() if answer.state == "active"]
        if active_ids and self.rng.random() < 0.6:
            fields["answer"] = self.rng.choice(active_ids)
        try:
            answer_id = self.send_request("undo", client=client, **fields)["answer"]
        except ConflictError, NotFoundError:
            assert not fields or self.model.answers[fields["answer"]].op in DEPENDED_ON_OPS
            return
        own_ids = [key for key in active_ids if client in (None, self.model.answers[key].client)]
        if self.model.answers[answer_id].state != "erased":
            assert answer_id == fields.get("answer", max(own_ids, default=None))
            self.model.answers[answer_id].state = "undone"

    def redo_answer(self):
        if undone_ids := [key for key, answer in self.model.answers.items() if answer.state == "undone"]:
            answer, client = self.model.answers[answer_id := self.rng.choice(undone_ids)], self.rng.choice(CLIENTS)
            with suppress(BadRequestError, ConflictError, NotFoundError):
                new_id = self.send_request("redo", answer=answer_id, client=client)["answer"]
                answer.state, self.model.answers[new_id] = "redone", replace(answer, client=client, state="active")

    # Erasures.

    def send_erasure(self, op, **fields):
        """Send an erasure, assert that it removes just what its preview showed, and return that preview."""
        tracks, names, answer_count = self.get_tracks(), self.call("names")["names"], len(self.get_active_answers())
        change_count = self.library.context.database.change_count
        preview = self.call(op, **fields, dry_run=True)
        assert self.library.context.database.change_count == change_count
        reply = self.send_request(op, **fields, preview_id=preview["preview_id"])
        assert reply | {"patterns": None} == preview | {"patterns": None}
        remaining = self.get_tracks()
        assert len(tracks.keys() - remaining.keys()) <= preview["tracks"]  # It also counts the hidden ones.
        assert sorted(set(names) - set(self.call("names")["names"])) == preview["people"]
        assert answer_count - self.call("status")["answers"] == preview["answers"]
        if op != "forget":
            assert {face: tracks[face]["person"] or track["person"] for face, track in remaining.items()} == {
                face: track["person"] for face, track in remaining.items()
            }
        return preview

    def erase_in_model(self, is_erased_face, preview, known_names):
        """Apply an erasure to the model. Answers about a name that had no appearance may have gone with it."""
        model, active_answers = self.model, self.get_active_answers()
        model.erase(is_erased_face, preview["people"])
        for answer_id, answer in model.answers.items():
            if answer.state == "active" and answer_id not in active_answers:
                people = {answer.person, *(person for *_, person in answer.statements)} - {None}
                assert people, answer
                assert not set(known_names).intersection(map(model.get_name, people)), answer
                answer.state = "erased"
        model.erased_names -= self.sidecar_names - model.forgotten_names  # Only `forget` reaches other files' texts.

    def remove_sources(self):
        """Remove a file or a directory, or exclude a file. Its drive may be away."""
        model = self.model
        if not model.recordings:
            return
        path = self.rng.choice(list(model.recordings))
        op, fields, paths = self.rng.choice([
            ("remove", {"source": str(path)}, [path]),
            ("remove", {"source": str(path.parent)}, [key for key in model.recordings if key.parent == path.parent]),
            ("exclude", {"pattern": path.name, "action": "erase"}, [path]),
        ])  # fmt: skip
        known_names, preview = self.call("names")["names"], self.send_erasure(op, **fields)
        assert preview["paths"] == sorted(map(str, paths))
        removed = {path: model.recordings.pop(path) for path in paths}
        model.removed_recordings |= removed if op == "remove" else {}
        erased = set(removed.values()).difference(model.recordings.values())
        self.erase_in_model(lambda face: face.recording in erased, preview, known_names)
        index_directories(self.library)

    def forget_person(self):
        if (person := self.choose_known_person()) is None:
            return
        model, name = self.model, self.model.get_name(person)
        faces = {face for face, track in self.get_tracks().items() if track["person"] == name}
        faces |= {face for face, label in model.get_labels().items() if label == name}
        for answer in model.list_active("split_track"):  # A split track contains the faces of its parts.
            if faces.intersection(face for face, *_ in answer.statements):
                faces |= {face for face, statement_type, _ in answer.statements if statement_type == "split_track"}
        model.forgotten_names.update(
            former for member in model.list_family(name) for former in model.list_names(member)
        )
        known_names = self.call("names")["names"]
        self.erase_in_model(faces.__contains__, self.send_erasure("forget", name=name), known_names)

    def unenroll_portrait(self):
        for portrait in self.call("portraits")["portraits"][:1]:
            self.send_request("unenroll", portraits=[portrait["portrait"]])
            self.model.erase(self.model.answers[portrait["answer"]].statements[0][0].__eq__, [])

    # The library as a whole.

    def restart_service(self):
        self.close()
        self.open_library()
        index_directories(self.library)

    def create_backup(self):
        directory = self.directory / f"backup {next(self.serial_numbers)}"
        self.call("backup", to=str(directory / "library"))
        shutil.copytree(self.directory / "media", directory / "media")
        self.snapshot = directory, copy.deepcopy(self.model), list(self.sent_requests)

    def restore_backup(self):
        """Restore the last backup, together with the files of that time."""
        if self.snapshot:
            directory, self.model, self.sent_requests = copy.deepcopy(self.snapshot)
            self.close()
            library_directory = self.directory / "library"
            with backup.stage_restore(directory / "library", library_directory) as staged:
                backup.commit_restore(staged, library_directory, backup.read_summary(library_directory))
            shutil.rmtree(self.directory / "media")
            shutil.copytree(directory / "media", self.directory / "media")
            self.open_library()
            index_directories(self.library)


STEP_WEIGHTS = {
    Simulation.create_file: 4,
    Simulation.copy_file: 3,
    Simulation.move_file: 3,
    Simulation.edit_tags: 3,
    Simulation.overwrite_and_revert: 1,
    Simulation.write_sidecar: 2,
    Simulation.toggle_drive: 3,
    Simulation.reindex_sources: 2,
    Simulation.tag_tracks: 12,
    Simulation.review_tracks: 2,
    Simulation.reject_name: 3,
    Simulation.answer_without_name: 4,
    Simulation.reinstate_track: 1,
    Simulation.split_track: 2,
    Simulation.add_appearance: 2,
    Simulation.enroll_portrait: 2,
    Simulation.rename_person: 3,
    Simulation.merge_people: 3,
    Simulation.undo_answer: 7,
    Simulation.redo_answer: 4,
    Simulation.repeat_request: 3,
    Simulation.remove_sources: 4,
    Simulation.forget_person: 2,
    Simulation.unenroll_portrait: 1,
    Simulation.restart_service: 1,
    Simulation.create_backup: 1,
    Simulation.restore_backup: 1,
}


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_random_operations_lose_no_answer_and_erase_only_the_preview(tmp_path, monkeypatch, seed):
    with closing(Simulation(tmp_path.resolve(), seed)) as simulation:

        def extract_portrait_faces(*arguments):
            return [simulation.library.create_track(create_identity(simulation.rng.randrange(IDENTITY_COUNT)))]

        monkeypatch.setattr(enrollment, "extract_faces", extract_portrait_faces)
        monkeypatch.setattr(ManualTrackHandlers, "_extract_samples", lambda *arguments: [])
        for step in simulation.rng.choices(list(STEP_WEIGHTS), list(STEP_WEIGHTS.values()), k=STEP_COUNT):
            print(step.__name__)  # A failure shows the sequence.
            step(simulation)
            simulation.check_invariants()
        assert simulation.call("check")["problems"] == []
