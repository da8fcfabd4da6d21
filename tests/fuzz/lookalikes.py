"""Values of unlike types that may be equal, as source text, and the classes that they use."""

import collections
import dataclasses
import enum

Level = enum.IntEnum("Level", {"NONE": 0, "LOW": 1})
Side = enum.StrEnum("Side", {"CALL": "call", "EMPTY": ""})
Color = enum.Enum("Color", {"BLACK": 0, "RED": 1, "CALL": "call"})
Access = enum.Flag("Access", {"NONE": 0, "READ": 1})
Point = collections.namedtuple("Point", "x y")


class Name(str):
    pass


class Row(list):
    pass


class Table(dict):
    pass


class Count(int):
    pass


class Metres(float):
    pass


@dataclasses.dataclass(frozen=True)
class Key:
    x: object


def _family(text: str) -> list[str]:
    return [value.strip() for value in text.split(";")]


# Those of one family are the likeliest to be taken for each other.
FAMILIES = [
    _family(text)
    for text in (
        """np.dtype('uint8'); np.dtype(float); np.dtype('float32'); 'uint8'; 'float64'; 'f8'; 'f';
        np.uint8; np.float64; float; int; None; x.dtype; x.dtype.type; x.dtype.name;
        x.dtype.kind; type(x[0])""",
        """'call'; 'put'; ''; np.str_('call'); np.str_(''); Name('call'); Name(''); Side.CALL;
        Side.EMPTY; Color.CALL; b'call'; np.bytes_(b'call'); None; ('call', 'put'); ['call']""",
        """0; 1; 1.0; -0.0; True; False; 1j; (1 + 0j); np.True_; np.int8(1); np.uint64(1);
        np.float32(0.1); 0.1; np.float64(1); Level.LOW; Level.NONE; Color.RED; Color.BLACK;
        Access.READ; Access.NONE; Count(1); Metres(1); Fraction(1); Decimal(1); '1'; None; x[0];
        len(x); x.any(); 9007199254740993; 9007199254740992.0; np.array(1.0); np.ones(1)""",
        """(1, 2); [1, 2]; (1.0, 2); (2,); [2]; (); []; Row([1, 2]); Row(); Point(1, 2);
        range(1, 3); range(0); deque([1, 2]); x.shape; list(x.shape); x.tolist(); x; None;
        [(1, 2)]; [[1, 2]]; np.array([1, 2])""",
        """{1, 2}; {1.0}; {'call'}; set(); frozenset({1, 2}); {1: 2}; {1.0: 2.0}; {}; Table({1: 2});
        OrderedDict({1: 2}); {1: 0, 2: 0}.keys(); {1: 2}.items(); (1, 2); [1, 2]; 1; Key(1);
        Key(1.0); SimpleNamespace(x=1); SimpleNamespace(x=True); None""",
    )
]
CLASSES = _family(
    """int; float; bool; complex; str; bytes; tuple; list; dict; set; frozenset; type; object;
    type(None); np.ndarray; np.generic; np.floating; np.integer; np.float64; np.bool_; np.str_;
    np.dtype; numbers.Number; numbers.Integral; numbers.Real; abc.Sequence; abc.Mapping; abc.Set;
    abc.Iterable; abc.Hashable; abc.Sized; enum.Enum; Level; Name; Row; Point; Key"""
)
