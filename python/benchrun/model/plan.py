"""What the core is to run. rust/core/src/plan.rs reads the same shape, and refuses any other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from benchrun.model.cell import Cell, Params


@dataclass(frozen=True)
class Spec:
    """What a cell is told about its workload. The core passes it on unread."""

    source: str
    function: str
    folder: str
    """The suite's."""
    device: str
    """The kind: cpu or cuda."""
    quick: bool
    seed: int
    timer: str | None
    cache: str | None
    warmup: int | None
    inner: int | None
    confine: bool = False
    strict: bool = False
    given: Params = field(default_factory=dict)
    """Keyword arguments for the workload, from the suite's source."""
    awaited: Sequence[tuple[Sequence[str], str]] = ()
    """Groups of names of which the workload should take one, each with the remedy."""


@dataclass(frozen=True)
class Job:
    """A workload with its settings."""

    spec: Spec
    quick: bool
    timeout_s: float
    memory_limit_bytes: int | None
    samples: int | None
    repeats: int


@dataclass(frozen=True)
class Server:
    """An interpreter, and what is added to its environment. No command means the caller."""

    command: Sequence[str]
    env: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class PlannedCell:
    """`job` and `server` are indices into the plan's."""

    impl: str
    job: int
    server: int
    config: Params | None = None
    oracle_server: int | None = None
    """Forks the process for its expected answers, if `server` is the caller, which cannot."""
    is_partner: bool = False
    """A baseline whose result already stands, and that only keeps the others company."""
    uncapturable: str | None = None
    """Why an earlier process could not use a CUDA graph."""
    log: str | None = None
    rerun: str | None = None
    rerun_pair: str | None = None
    position: int | None = None
    fingerprint: Mapping[str, str] | None = None


@dataclass(frozen=True, slots=True)
class PlannedRow:
    suite: str
    bench: str
    params: Params
    has_baseline: bool
    """Whether the first cell is the baseline of the rest."""
    cells: Sequence[PlannedCell]

    def cell(self, impl: str) -> Cell:
        return Cell(self.suite, self.bench, impl, self.params)


@dataclass(frozen=True)
class Ceiling:
    cell: PlannedCell
    headroom: float


@dataclass(frozen=True)
class PlannedDevice:
    label: str
    name: str
    uuid: str | None
    env: Mapping[str, str]
    cache_bytes: int
    has_runner: bool = False
    """Whether the runner has a context on the card, which is then no stranger's."""
    solitude: str | None = None
    """Why it takes only one cell at a time, if that is so."""
    overflow: str | None = None
    """What comes of allocating too much, if not an error: "spills" or "starves_host"."""
    companion: PlannedCell | None = None
    """Takes turns with a cell that has no other to take them with."""
    health: PlannedCell | None = None
    memory_ceiling: Ceiling | None = None
    compute_ceilings: Sequence[Ceiling] = ()
    """Each cell's impl is the type that it computes in. The slowest comes first."""
    usual_type: str = ""
    """For a cell whose own type is unknown, or is not among those."""


@dataclass(frozen=True)
class Plan:
    devices: Sequence[PlannedDevice]
    servers: Sequence[Server]
    jobs: Sequence[Job]
    rows: Sequence[PlannedRow]
    tune: bool
    explain: bool = False
    counters: Sequence[str] | None = None
    overlap: int | None = 1
    """How many rows may be on a device at once. None is as many as the cores allow."""
