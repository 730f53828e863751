"""A reference model of a library's files, faces, people and answers. It uses no code of the product."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Face(NamedTuple):
    """Identifies a track across rescans, moves and restores, by what it shows. A portrait has `recording` -1."""

    recording: int
    start_s: float
    end_s: float


@dataclass
class Answer:
    """An acknowledged answer.

    Attributes:
        statements: (face, type, person) triples. The types are those of the answers, plus "create".
        person: The index of the person that a rename or merge is about.
        value: The new name of a rename, or the target of a merge.
    """

    op: str
    client: str | None
    statements: list[tuple[Face, str, int | None]] = field(default_factory=list)
    person: int | None = None
    value: str | int | None = None
    state: str = "active"


@dataclass
class LibraryModel:
    """The expected state.

    Attributes:
        recordings: The recording in each file that should be in the library, by path.
        removed_recordings: Likewise, for the files that were removed.
        faces: The faces that were extracted and are not erased.
        first_names: The name that each person was created with, by index.
        answers: By id, in ascending order.
        erased_names: The names that no file of the library may contain.
        forgotten_names: Those of them that `forget` erased, which no sidecar may bring back.
    """

    recordings: dict = field(default_factory=dict)
    removed_recordings: dict = field(default_factory=dict)
    faces: set[Face] = field(default_factory=set)
    first_names: list[str] = field(default_factory=list)
    answers: dict[int, Answer] = field(default_factory=dict)
    erased_names: set[str] = field(default_factory=set)
    forgotten_names: set[str] = field(default_factory=set)

    def list_active(self, op=None):
        return [answer for answer in self.answers.values() if answer.state == "active" and op in (None, answer.op)]

    def list_statements(self):
        return [statement for answer in self.list_active() for statement in answer.statements]

    def resolve_merges(self, person):
        targets = {answer.person: answer.value for answer in self.list_active("merge")}
        while person in targets:
            person = targets[person]
        return person

    def list_names(self, person):
        """Return the former names of `person`, followed by the current one."""
        renames = [answer.value for answer in self.list_active("rename") if answer.person == person]
        return [self.first_names[person], *renames]

    def get_name(self, person):
        return self.list_names(self.resolve_merges(person))[-1]

    def list_family(self, name):
        """Return the person called `name`, and everybody who is merged into them."""
        return [person for person in range(len(self.first_names)) if self.get_name(person) == name]

    def get_visible_faces(self):
        faces, split_faces, hidden_faces = set(self.faces), set(), set()
        for face, statement_type, _ in self.list_statements():
            if statement_type == "create" and face.recording >= 0:
                faces.add(face)
            elif statement_type == "split_track":
                split_faces.add(face)
            elif statement_type == "not_a_face":
                hidden_faces.add(face)
            elif statement_type == "reinstate":
                hidden_faces.discard(face)
        return faces - split_faces - hidden_faces

    def get_labels(self):
        """Return the name that the answers give to each face, including hidden faces and portraits."""
        labels = {}
        for face, statement_type, person in self.list_statements():
            if statement_type == "tag":
                labels[face] = self.get_name(person)
            elif statement_type == "ignore" or (
                statement_type == "reject" and labels.get(face) == self.get_name(person)
            ):
                labels.pop(face, None)
        return labels

    def erase(self, is_erased_face, names):
        """Erase the faces that match `is_erased_face` and the people called `names`, with the statements about them."""
        people = {person for name in names for person in self.list_family(name)}
        self.erased_names.update(name for person in people for name in self.list_names(person))
        self.faces = {face for face in self.faces if not is_erased_face(face)}
        for answer in self.answers.values():
            remaining = [item for item in answer.statements if not is_erased_face(item[0]) and item[2] not in people]
            is_emptied = answer.statements and not remaining
            if answer.op == "split_track" and answer.statements[:1] != remaining[:1]:  # The other part stays for good.
                self.faces.update(face for face, *_ in remaining if answer.state == "active")
                is_emptied, remaining = True, []
            answer.statements = remaining
            if is_emptied or answer.person in people:
                answer.state = "erased"
