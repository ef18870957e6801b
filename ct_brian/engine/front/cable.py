"""The cable equation of a `SpatialNeuron`: Brian2's implicit Euler step, solved on the tree in linear time.

The nodes are the compartments, and a junction without capacitance at the end of each section that has children.
"""

import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.front.code import Code
from ct_brian.engine.front.program import Program
from ct_brian.engine.front.statements import Statements
from ct_brian.engine.front.updates import lanes
from ct_brian.engine.ir import LANE, Buffer
from ct_brian.engine.ops import Arguments, Loop, Op, Routine, Store, WorkingCopy


class _Tree(WorkingCopy):
    """The parent of each node, and the axial conductance to it, which Brian2 works out before each run.

    Node 0 is the root.
    """

    def __init__(self, code: Code) -> None:
        self._inner, self._entry, self._leaving, self._starts, ends, above = (
            code.variables[name].get_value()
            for name in ("_invr", "_invr0", "_invrn", "_starts", "_ends", "_morph_parent_i")
        )
        self._forks, junctions = np.unique(above[1:] - 1, return_inverse=True)
        self.parents = np.concatenate([np.arange(len(self._inner)) - 1, ends[self._forks] - 1])
        self.parents[self._starts[1:]] = len(self._inner) + junctions
        self.conductances = Buffer.zeros("conductances", len(self.parents))
        self.load()

    def load(self) -> None:
        np.concatenate([self._inner, self._leaving[self._forks]], out=self.conductances.array)
        self.conductances.array[self._starts[1:]] = self._entry[1:]


def _by_depth(parents: np.ndarray) -> np.ndarray:
    """The nodes beside the root. Neighbours in this order lie on different branches, so their work overlaps."""
    depths, above = (parents >= 0).astype(np.int64), np.maximum(parents, 0)
    while above.any():
        depths, above = depths + depths[above], above[above]
    return np.argsort(depths, kind="stable")[1:]


def cable(code: Code, program: Program) -> list[Op]:
    size = code.number("N")
    effect = Statements(code, program, LANE, size)
    tree = _Tree(code)
    program.copies.append(tree)
    parents = tree.parents
    leak, charge = Buffer.zeros("leak", len(parents)), Buffer.zeros("charge", len(parents))
    voltage, current, previous = (program.buffer(code.variables[name]) for name in ("v", "Ic", "_v_previous"))
    old = ir.load(voltage, LANE)
    area, capacitance = effect.read("area"), effect.read("Cm") / effect.read("dt")
    membrane = (
        Store(leak, LANE, area * (capacitance + effect.temporaries["_gtot"])),
        Store(charge, LANE, area * (capacitance * old + effect.temporaries["_I0"])),
    )
    arguments: Arguments = {"leak": leak, "charge": charge, "compartments": size, "nodes": len(parents)}
    arguments |= {"order": Buffer("order", _by_depth(parents)), "parents": Buffer("parents", parents)}
    arguments["conductances"] = tree.conductances
    new = ir.as_stored(ir.load(charge, LANE), voltage)
    results = (
        Store(previous, LANE, old),
        Store(voltage, LANE, new),
        Store(current, LANE, ir.as_stored(capacitance * (new - old), current)),
    )
    return [
        Loop(**code.place, stop=lanes(size), stores=membrane),
        Routine(**code.place, name="solve_tree", arguments=arguments, changes=("leak", "charge")),
        Loop(**code.place, stop=lanes(size), stores=results),
    ]
