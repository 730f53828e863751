"""Records the reports of a `StreamSupervisor`."""

from streamer.live.supervisor import StreamSupervisor
from tests.support.daemon import wait_until


class ReportRecorder:
    """A context manager that owns a `supervisor` and appends its reports to `reports`."""

    def __init__(self, pack_spec, **options):
        self.reports = []
        self.supervisor = StreamSupervisor(pack_spec, self.reports.append, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.supervisor.close()

    def get_reports(self, source_id):
        return [report for report in self.reports if report.source_id == source_id]

    def wait_for_report(self, source_id, predicate, after=None):
        """Return the first report of `source_id` that satisfies `predicate` and follows the report `after`."""

        def find_report():
            reports = self.get_reports(source_id)
            start = 0 if after is None else 1 + [id(report) for report in reports].index(id(after))
            return next(filter(predicate, reports[start:]), None)

        try:
            return wait_until(find_report, timeout_s=45)
        except AssertionError as error:
            summary = [(report.state, report.error, report.frame_count) for report in self.get_reports(source_id)]
            error.add_note(f"reports: {summary}")
            raise


def has_visible_track(report):
    return bool(report.visible_tracks)


def is_live(report):
    return report.state == "live"


def is_reconnecting(report):
    return report.state == "reconnecting"


def has_ended(report):
    return report.state == "ended"
