"""`export`: a run's network as an ONNX model."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

import gustfront
from gustfront.core.errors import GustfrontError, import_extra
from gustfront.core.quantities import QUANTITIES
from gustfront.io.atomic import PathLike, atomic_output
from gustfront.models.learned.runs import Run, load_run
from gustfront.models.learned.trainable import Exportable
from gustfront.training.quiet import quietly

TOLERANCE = 1e-4
_MAX_SIDE = 2048


def export(run: PathLike, out: PathLike, *, shape: Sequence[int] | None = None) -> Path:
    """Write a run's network as ONNX, once ONNX Runtime has given torch's answer with it.

    Args:
        run: A run, or its folder.
        out: A .onnx file.
        shape: Rows and columns of its input. By default, those that it saw in validation.
    """
    onnxruntime = import_extra("onnxruntime", "export", "export")
    optimizer = import_extra("onnxscript.optimizer", "export", "export")
    path = Path(out).expanduser()
    if path.suffix.lower() != ".onnx":
        raise GustfrontError(f"{out}: the output must end in .onnx")
    trusted = run.architecture.network.imports if isinstance(run, Run) else ()
    loaded = load_run(Path(run).expanduser(), "cpu", trusted)
    exportable = exportable_of(loaded, input_shape(loaded, shape))
    module, example, metadata = exportable.module, exportable.inputs, exportable.metadata
    with warnings.catch_warnings(), quietly("torch.onnx", "onnxscript", "onnx_ir"):
        warnings.simplefilter("ignore")
        try:
            program = torch.onnx.export(
                module.eval().requires_grad_(False),
                tuple(example.values()),
                input_names=list(example),
                output_names=["forecast"],
                dynamo=True,
                optimize=exportable.optimize,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise GustfrontError(f"torch cannot export {loaded.name}: {_brief(error)}") from error
        assert program is not None
        optimizer.fold_constants(program.model)
        optimizer.remove_unused_nodes(program.model)
    program.model.metadata_props.update({k: json.dumps(v) for k, v in metadata.items()})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with atomic_output(path) as scratch:
        program.save(scratch, external_data=False)
        try:
            session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
            feed = {each.name: example[each.name].numpy() for each in session.get_inputs()}
            theirs = session.run(None, feed)
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise GustfrontError(
                f"ONNX Runtime cannot run {loaded.name}: {_brief(error)}"
            ) from error
        ours = module(*example.values()).numpy()
        if not (gap := np.abs(theirs[0] - ours).max()) <= TOLERANCE * max(np.abs(ours).max(), 1):
            raise GustfrontError(
                f"ONNX Runtime differs from torch by {gap:.2g}", "no file was written"
            )
    return path


def _brief(error: Exception) -> str:
    return " ".join(str(error.__cause__ or error).split())[:200]


def input_shape(run: Run, given: Sequence[int] | None) -> tuple[int, ...]:
    if given is None and run.manifest.grid_shape is None:
        raise GustfrontError(f"{run.path} does not record its grid", "give --shape")
    shrink, tile = run.architecture.shrink, run.architecture.tile
    usual = [min(max(round(side / shrink), 2), tile) for side in run.manifest.grid_shape or ()]
    shape = tuple(usual if given is None else given)
    if len(shape) != 2 or not all(side in range(2, _MAX_SIDE + 1) for side in shape):
        raise GustfrontError(
            f"the shape must be rows and columns, each from 2 to {_MAX_SIDE}, not {shape}"
        )
    return tuple(map(int, shape))


def exportable_of(run: Run, shape: tuple[int, ...]) -> Exportable:
    """With the metadata that every network has."""
    architecture, quantity = run.architecture, QUANTITIES[run.scaling.quantity]
    metadata = {
        "gustfront_version": gustfront.__version__,
        "network": architecture.network.name,
        "run_version": run.version,
        "quantity": quantity.name,
        "unit": quantity.unit,
        "step_seconds": run.manifest.step_seconds,
        "resolution_metres": run.resolution and run.resolution * architecture.shrink,
        "wrapper": architecture.wrapper,
        "scaling": asdict(run.scaling) | {"knee": quantity.knee},
    }
    exportable = run.module.exportable(shape, run.resolution, torch.Generator().manual_seed(0))
    return replace(exportable, metadata=metadata | exportable.metadata)
