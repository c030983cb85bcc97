"""How a row of heads is cut into tiles that fit the registers: narrow heads together, and wide ones in strips."""

from gat.kernels.cpu.processor import has_wide_registers
from gat.kernels.cpu.variants import Spec, Tile

TILE_SIZE = 64  # floats
EDGE_STRIP = 16  # edge features taken at once, for all the heads of a tile
NETWORK_STRIP = 16  # a message network's width is padded to a multiple of this
TRANSPOSED_BLOCK = 16  # rows and columns that are transposed in the registers
NETWORK_BLOCK = 64  # edges that go through a message network together


def tiles(key_width: int, heads: int, width: int, strips: bool = True) -> dict[str, Tile]:
    """Returns the tile arguments of the kernels in `attention`."""
    key_strip, strip = map(_strip_width, (key_width, width)) if strips else (key_width, width)
    fitting = (count for count in range(1, heads + 1) if count * width <= max(TILE_SIZE, width))
    together = max(count for count in fitting if heads % count == 0)
    return {
        "per_head": Tile(together, 1),
        "per_key": Tile(together, key_strip),
        "per_value": Tile(together, strip),
        "key_strips": Tile(key_width // key_strip, 1),
        "value_strips": Tile(width // strip, 1),
    }


def in_strips(array: Spec) -> Spec:
    """Reshapes (rows, heads, width) to (rows, heads · strips, width of a strip)."""
    if len(array.shape) < 3:
        return array
    rows, heads, width = array.shape
    return array._replace(shape=(rows, heads * width // _strip_width(width), _strip_width(width)))


def _strip_width(width: int) -> int:
    return width if width % TILE_SIZE else TILE_SIZE


def sign_columns(size: int) -> int:
    """Returns how many float32 columns hold a bit for each value of a tile."""
    return -(-size // 32)


def note_columns(key_width: int, heads: int, width: int, additive: bool) -> int:
    """Returns the length of an edge's notes, which `attention.backward_to_receivers` describes."""
    if not additive:
        return 2 * heads
    tile = tiles(key_width, heads, width)["per_key"]
    size = tile.heads * tile.width
    return 2 * heads + heads * key_width // size * sign_columns(size)


def network_tile(width: int) -> Tile:
    """Returns a message network's tile, which is as wide as lets eight of them fit the registers."""
    return Tile((32 if width % 32 == 0 else 16) if has_wide_registers() else 8, 1)
