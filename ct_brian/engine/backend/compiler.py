"""How Numba compiles the engine's code: few passes, for a quick start, and hints that make LLVM vectorise.

All that leans on Numba's inner workings is here.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir as llvm_ir
from numba.core import compiler, compiler_machinery, ir, lowering, typed_passes, untyped_passes
from numba.extending import intrinsic

FEATURES = numba.config.CPU_FEATURES
if FEATURES is None:
    FEATURES = llvm.get_host_cpu_features().flatten()
AVX512 = "+avx512f" in FEATURES
PROCESSOR = numba.config.CPU_NAME or llvm.get_host_cpu_name()
_MASKS_PAY = AVX512 and PROCESSOR != "znver4"  # on a Zen 4, they cost rows of 100 synapses a fifth of their speed


@intrinsic(prefer_literal=True)
def independent_lanes(typing: Any, masked: Any, vectors: Any) -> Any:
    """In the body of a loop without branches, promises that its iterations are independent.

    With `masked`, the last, partly filled vector is masked where the processor gains by that. So many `vectors` are
    worked on side by side.
    """

    def build(context: Any, builder: Any, *_: Any) -> Any:
        builder.ct_brian_hints = masked.literal_value and _MASKS_PAY, vectors.literal_value
        return context.get_dummy_value()

    return numba.types.none(masked, vectors), build


class _Lower(lowering.Lower):
    def lower_block(self, block: Any) -> None:
        first, added_from = self.builder.block, len(self.function.blocks)
        super().lower_block(block)
        hints = self.builder.__dict__.pop("ct_brian_hints", None)
        if hints is not None and isinstance(block.terminator, ir.Jump):
            blocks = [first, *self.function.blocks[added_from:]]
            self._mark_independent(blocks, self.builder.block.terminator, *hints)

    def _distinct(self, operands: list[Any]) -> Any:
        """LLVM tells loops and access groups apart by nodes that are not merged with equal ones."""
        node = llvm_ir.MDValue(self.module, operands, name=str(len(self.module.metadata)))
        describe = node.descr
        node.descr = lambda text: (text.append("distinct "), describe(text))
        return node

    def _mark_independent(self, blocks: list[Any], back_edge: Any, masked: bool, vectors: int) -> None:
        group = self._distinct([])
        for block in blocks:
            for instruction in block.instructions:
                if isinstance(instruction, llvm_ir.LoadInstr | llvm_ir.StoreInstr | llvm_ir.CallInstr):
                    instruction.set_metadata("llvm.access.group", group)
        # No width is asked for: LLVM would then print a remark on every loop that it cannot vectorise.
        hints = [["llvm.loop.parallel_accesses", group], ["llvm.loop.unroll.disable"]]
        hints += [["llvm.loop.interleave.count", llvm_ir.IntType(32)(vectors)]]
        hints += [["llvm.loop.vectorize.predicate.enable", llvm_ir.IntType(1)(1)]] * masked
        loop = self._distinct([])
        loop.operands = (loop, *(self.module.add_metadata(hint) for hint in hints))
        back_edge.set_metadata("llvm.loop", loop)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "ct_brian_lowering"

    @property
    def lowering_class(self) -> type:
        return _Lower


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler_machinery.PassManager("ct_brian")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            _Lowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


# Division by zero gives infinity, as in NumPy. There is no fast-math flag: NaN and the order of operations are kept.
_OPTIONS = {"error_model": "numpy", "pipeline_class": _Pipeline, "_nrt": False, "boundscheck": False}


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper for compiled code only."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def compile_kernel(function: Callable[..., int], cache: bool) -> Any:
    """Machine code for `status = kernel(frame)`."""
    return numba.cfunc(numba.int64(numba.types.CPointer(numba.int64)), cache=cache, **_OPTIONS)(function)
