import asyncio
from decimal import Decimal

from louver.http.tools import _cover
from louver.pipeline.agents import Output


class Shield:
    """Replaces what is tagged, and Ada wherever she is under `who`."""

    async def cover(self, texts, contexts, kinds):
        self.asked = list(zip(texts, contexts, strict=True))
        return [
            "[TAGGED]" if kind else text.replace("Ada", "[NAME]") if context == "who" else text
            for (text, context), kind in zip(self.asked, kinds, strict=True)
        ]


def test_a_value_is_scanned_once_for_each_column_and_replaced_in_every_row():
    def row():
        return ["Ada", "Ada", [["Ada"], [None]], "a token", Decimal("1.50"), True]

    names = ["who", "town", "tagged", "token", "price", "paid"]
    answer = {
        "columns": [{"name": name} for name in names],
        "rows": [row(), row(), [{"a": "Ada"}, *row()[1:]]],
    }
    outputs = {2: Output(tags=frozenset({"name"})), 3: Output(tokens=True)}
    asyncio.run(_cover(answer, outputs, shield := Shield()))
    rest = ["Ada", [["[TAGGED]"], [None]], "a token", Decimal("1.50"), True]
    assert answer["rows"] == [["[NAME]", *rest], ["[NAME]", *rest], [{"a": "[NAME]"}, *rest]]
    cells = [("Ada", "who"), ('{"a":"Ada"}', "who"), ("Ada", "town"), ("Ada", "tagged"), ("1.50", "price")]
    assert shield.asked == cells + [(name, "") for name in names]
