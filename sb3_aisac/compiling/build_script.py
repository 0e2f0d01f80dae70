"""
Compile a recording to a shared library with Inductor: ``python build_script.py SOURCE LIBRARY THREADS``.

It is a process of its own because Inductor patches torch, seeds it and takes seconds to import.
"""

import gc
import os
import runpy
import sys
from typing import Any


def store_before_broadcasting(graph: Any) -> None:
    """Inductor would compute a row's or a step's factor, square root and all, once for each element that it scales."""
    import torch as th
    import torch._inductor.test_operators

    stored = {}
    for node in list(graph.graph.nodes):
        if th.Tag.pointwise not in getattr(node.target, "tags", ()):
            continue
        for small in node.all_input_nodes:
            value = small.meta["val"]
            if th.Tag.pointwise in getattr(small.target, "tags", ()) and 16 * value.numel() <= node.meta["val"].numel():
                if small not in stored:
                    with graph.graph.inserting_before(node):
                        stored[small] = graph.graph.call_function(th.ops._inductor_test.realize.default, (small,))
                node.replace_input_with(small, stored[small])
    graph.recompile()


def main(source: str, library: str, n_threads: int) -> None:
    import torch as th
    from torch import _inductor
    from torch._inductor.decomposition import select_decomp_table
    from torch.fx.experimental.proxy_tensor import make_fx

    def product(first: th.Tensor, second: th.Tensor) -> Any:
        # BLAS is slow when one side is a single row or column, and a loop fuses with its neighbours.
        if second.shape[-2] == 1:
            return first * second
        if second.shape[-1] == 1:
            return (first * second.mT).sum(-1, keepdim=True)
        if first.shape[-2] == 1 and second.stride(-2) == 1:
            return (first * second.mT).sum(-1).unsqueeze(-2)
        return (first.mT * second).sum(-2, keepdim=True) if first.shape[-2] == 1 else NotImplemented

    def product_and_bias(bias: th.Tensor, first: th.Tensor, second: th.Tensor, **scales: float) -> Any:
        # BLAS would copy the bias into every row first.
        return NotImplemented if scales else (th.bmm if first.ndim == 3 else th.mm)(first, second) + bias

    def adam(
        weights: Any,
        gradients: Any,
        means: Any,
        squares: Any,
        _: Any,
        steps: Any,
        *,
        lr: th.Tensor,
        beta1: float,
        beta2: float,
        weight_decay: float,
        eps: float,
        **unused: Any,
    ) -> None:
        # Inductor does not know the fused kernel.
        gradient, correction = (
            gradients[0].add(weights[0], alpha=weight_decay) if weight_decay else gradients[0],
            (1 - beta2 ** steps[0]).sqrt(),
        )
        means[0].lerp_(gradient, 1 - beta1)
        squares[0].lerp_(gradient * gradient, 1 - beta2)
        weights[0].sub_(lr * correction / (1 - beta1 ** steps[0]) * means[0] / (squares[0].sqrt() + eps * correction))

    aten = th.ops.aten
    rewrites: Any = select_decomp_table() | {
        aten.mm.default: product,
        aten.bmm.default: product,
        aten._fused_adam_.tensor_lr: adam,
    }
    rewrites |= dict.fromkeys((aten.addmm.default, aten.baddbmm.default), product_and_bias)
    recording = runpy.run_path(source)
    inputs: Any = tuple(th.zeros(shape, dtype=dtype) for shape, dtype in recording["INPUTS"])
    options = {
        "cpp.threads": n_threads,
        # A shorter loop does not repay waking another thread.
        "cpp.min_chunk_size": 65536,
        # Unrolled, a sum over the dimensions of an action takes its exponentials one by one.
        "unroll_reductions_threshold": 1,
        # The rest only shorten the build.
        "compile_threads": 1,
        "cpp.vec_isa_ok": True,
        "pattern_matcher": False,
        "use_pre_grad_passes": False,
        "use_joint_graph_passes": False,
        "aot_inductor.precompile_headers": False,
        "aot_inductor.enable_line_tables": False,
    }
    known = _inductor.config.get_config_copy()
    with th.no_grad():
        graph = make_fx(recording["run"], rewrites, "fake", _allow_non_fake_inputs=True)(*inputs)
        store_before_broadcasting(graph)
        for node in graph.graph.nodes:
            # The trace's notes on shapes clash with the compiler's own.
            node.meta.clear()
        built = _inductor.aot_compile(graph, inputs, options={name: options[name] for name in options.keys() & known.keys()})
    os.replace(str(built), library)


if __name__ == "__main__":
    # Collecting garbage, now or on the way out, would take a fifth of the time.
    gc.disable()
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    os._exit(0)
