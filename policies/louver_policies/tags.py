"""Reads tags, and holds every way of seeing one to its ceiling."""

from msgspec import Struct

from louver_policies.mask_syntax import read_mask, spell
from louver_policies.masks import CLEAR, Mask
from louver_policies.model import PUBLIC
from louver_policies.nodes import Node
from louver_policies.problems import Place
from louver_policies.ranking import within


class Tag(Struct, frozen=True):
    name: str
    default: Mask
    at_most: Mask
    place: Place

    @property
    def is_capped(self) -> bool:
        return not within(CLEAR, self.at_most)

    def hold(self, mask: Mask, node: Node, what: str) -> None:
        """Records a problem at `node` unless `mask` is within the ceiling."""
        if not within(mask, self.at_most):
            relation = "shows more than" if within(self.at_most, mask) else "cannot be ranked against"
            node.fail(f'{what} {relation} {spell(self.at_most)}, the at_most of "{self.name}" ({self.place})')


def read_tag(name: str, node: Node) -> Tag:
    if name == PUBLIC:
        node.fail(f'the tag "{PUBLIC}" is built in, and clear for every role')
    if isinstance(node.value, str):
        node.fail(f"a tag is a mapping; did you mean {{default: {node.value}}}?")
    fields = node.fields("default", "at_most")
    ceiling = fields.get("at_most", "clear")
    at_most = read_mask(ceiling)
    tag = Tag(name, read_mask(fields["default"]), CLEAR if ceiling.failed else at_most, node.place)
    tag.hold(tag.default, fields["default"], f"the default, {spell(tag.default)},")
    return tag
