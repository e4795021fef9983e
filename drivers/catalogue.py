"""Lays out what `list` shows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.protocol import Codelet, Parameter, Request
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.reports.blocks import Block, Cell, Column, Document, Facts, Table


def catalogue(
    codelets: Sequence[Codelet], request: Request, layers: Mapping[str, ConvShape]
) -> Document:
    parameters = {it.name: _parameters(it, request, strict=len(codelets) == 1) for it in codelets}
    summaries = [(it.name, f"{it.summary} ({', '.join(it.impls)})") for it in codelets]
    columns = ["Parameter", "Meaning", "Default", "Worth trying"]
    blocks: list[Block] = [Facts(summaries)]
    records: list[list[Cell]] = []
    for name, own in parameters.items():
        rows = [
            [it.name, it.meaning, str(it.default), " ".join(map(str, it.choices))] for it in own
        ]
        blocks += [Table(columns, rows, f"Parameters of {name}")] if rows else []
        records += [[name, *row] for row in rows or [[""] * len(columns)]]
    data = {
        "codelets": [
            {
                "name": it.name,
                "summary": it.summary,
                "impls": it.impls,
                "parameters": [asdict(parameter) for parameter in parameters[it.name]],
            }
            for it in codelets
        ],
        "layers": [{"name": name, **asdict(shape)} for name, shape in layers.items()],
    }
    blocks += [_layer_table(layers)] if layers else []
    return Document("Codelets", blocks, data, Table(["Codelet", *columns], records))


def _parameters(codelet: Codelet, request: Request, strict: bool) -> tuple[Parameter, ...]:
    """In a list of all, a codelet that can't take the request just shows no parameters."""
    try:
        return codelet.parameters(request)
    except CodeletError:
        if strict:
            raise
        return ()


def _layer_table(layers: Mapping[str, ConvShape]) -> Table:
    columns = ("Layer", "N,C,K,H,W,R,S", "Stride", "Pad", Column("GFLOP", ".2f"))
    rows: list[list[Cell]] = [
        [name, ",".join(map(str, astuple(shape)[:7])), shape.stride, shape.pad, shape.flops / 1e9]
        for name, shape in layers.items()
    ]
    return Table(columns, rows, "Layers")
