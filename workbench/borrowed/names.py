"""What `torch` has under the alias besides workbench's own names."""

from __future__ import annotations

import functools
import importlib
import re
from abc import ABCMeta
from typing import Any, NoReturn

from workbench.borrowed.supplied import foreach

# PyTorch's modules that have another path here.
MOVED = {
    "torch._tensor": "workbench.tensor",
    "torch.functional": "workbench",
    "torch.fx": "workbench.borrowed.fx",
    "torch.fx._symbolic_trace": "workbench.borrowed.fx.tracer",
    "torch.torch": "workbench",
    "torch.utils.data._utils": "workbench.utils.data",
}

# Files of PyTorch's packages whose names are all in the package here.
_FILES = {
    "torch.autograd": "anomaly_mode function grad_mode gradcheck variable",
    "torch.cuda": "memory random streams",
    "torch.cuda.amp": "autocast_mode grad_scaler",
    "torch.distributed": "distributed_c10d",
    "torch.nn.parallel": "data_parallel distributed",
    "torch.optim": """
        adadelta adagrad adam adamax adamw asgd lbfgs nadam optimizer radam rmsprop rprop sgd
        sparse_adam
    """,
    "torch.utils.data": "dataloader dataset distributed sampler",
    "torch.utils.data._utils": "collate worker",
}

# The further names of each module. `.x` is `supplied/x.py`, and `a=b` gives `b` the name `a`.
_SUPPLIED = f"""
torch from .declarations: get_num_interop_threads=one set_flush_denormal=no
    set_num_interop_threads=ignore
torch from .foreach: {" ".join(foreach.NAMES)}
torch from .hints: get_device_module
torch from .internals: _assert _assert_async=_check _check _check_tensor_all=_check _check_with
    _check_tensor_all_with=_check_with _shape_as_tensor _softmax_backward_data typename
torch from .old_names: constant_pad_nd dropout embedding range=inclusive_range
    set_default_tensor_type
torch from .operators: ops
torch from .probability: _sample_dirichlet _standard_gamma
torch from .quantization: fake_quantize_per_channel_affine fake_quantize_per_tensor_affine
torch from .seldom_used: cond int_repr
torch from .versions: __version__=VERSION
torch from workbench.autograd.anomaly_mode: is_anomaly_enabled
torch from workbench.cuda: Event Stream
torch from workbench.jit: ScriptModule
torch from workbench.nn.functional: hardshrink
torch from workbench.ops.tensors.storages: Storage=TypedStorage
torch from workbench.sparse: dsmm=mm spmm=mm
torch.__config__ from .seldom_used: show
torch._C from .declarations: _get_tracing_state=ignore _log_api_usage_once=ignore
torch._C from .hints: _get_accelerator _get_default_device
torch._C from .internals: _TensorMeta=TensorMeta
torch._C from .operators: DispatchKeySet
torch._C._nn from .internals: _parse_to
torch._dynamo from .declarations: allow_in_graph=unchanged assume_constant_result=unchanged
    graph_break=ignore mark_dynamic=ignore mark_static=ignore mark_static_address=ignore
torch._dynamo from workbench.compiler: disable is_compiling reset
torch._dynamo.utils from .declarations: is_compile_supported=no
torch._jit_internal from .declarations: _copy_to_script_wrapper=unchanged
torch._utils from .internals: _element_size _flatten_dense_tensors _unflatten_dense_tensors
torch.ao.quantization from .quantization: quantize_dynamic
torch.autograd from workbench: inference_mode
torch.autograd.profiler from workbench.profiler: EventList
torch.backends.cpu from .internals: get_cpu_capability
torch.backends.cuda from .declarations: enable_flash_sdp=ignore enable_math_sdp=ignore
    enable_mem_efficient_sdp=ignore flash_sdp_enabled=no math_sdp_enabled=yes
    mem_efficient_sdp_enabled=no
torch.backends.cuda from .hints: sdp_kernel=prefer
torch.backends.cuda from workbench.cuda: is_built=is_available
torch.backends.cudnn from .hints: flags=prefer
torch.backends.mkl from .declarations: is_available=no
torch.backends.mkldnn from .declarations: is_available=no
torch.backends.mkldnn from .hints: flags=prefer
torch.compiler from .declarations: allow_in_graph=unchanged assume_constant_result=unchanged
    is_exporting=no cudagraph_mark_step_begin=ignore
torch.compiler from .hints: set_stance=prefer
torch.compiler from workbench.compiler: is_dynamo_compiling=is_compiling
torch.cpu from .declarations: device_count=one
torch.cpu from .declarations: is_available=yes set_device=ignore synchronize=ignore
torch.cuda from .declarations: ipc_collect=ignore is_current_stream_capturing=no
torch.cuda from .old_names: BoolTensor ByteTensor DoubleTensor FloatTensor HalfTensor IntTensor
    LongTensor
torch.cuda from workbench.cuda: is_initialized=is_available memory_cached=memory_reserved
    reset_max_memory_allocated=reset_peak_memory_stats
torch.distributed from .declarations: is_available=yes is_gloo_available=no is_nccl_available=no
    is_torchelastic_launched=no
torch.distributed from .internals: Backend
torch.distributed from workbench.distributed: is_mpi_available=is_available
torch.distributed.rpc.api from .declarations: _require_initialized=unchanged
torch.distributed.rpc.functions from .declarations: async_execution=unchanged
torch.distributed.tensor from .internals: Partial Placement Replicate Shard
torch.distributed.tensor.placement_types from .internals: Partial Placement Replicate Shard
torch.distributions.constraints from .probability: _Real
torch.distributions.constraints from workbench.distributions.constraints: _Cat=cat _Stack=stack
    _IndependentConstraint=independent
torch.distributions.transforms from workbench.distributions.transforms.base:
    _InverseTransform=_Inverse
torch.distributions.utils from .probability: _standard_normal
torch.distributions.utils from workbench.distributions.distribution: _sum_rightmost=sum_rightmost
torch.functional from workbench.nn: F=functional
torch.hub from .internals: HASH_REGEX _get_torch_home
torch.hub from .seldom_used: load
torch.hub from urllib.parse: urlparse
torch.jit from .declarations: _overload_method=unchanged _script_if_tracing=unchanged
    _overload=unchanged interface=unchanged script_if_tracing=unchanged
torch.jit from .scripts: script
torch.jit from .seldom_used: freeze optimize_for_inference=freeze
torch.jit from workbench.jit: RecursiveScriptModule=ScriptModule
torch.jit.annotations from typing: Any Dict List Optional Tuple Union
torch.library from .operators: Library custom_op register_autograd register_fake
torch.mps from .declarations: device_count=zero empty_cache=ignore manual_seed=ignore
torch.multiprocessing from .declarations: set_sharing_strategy=ignore
torch.nn from workbench.nn: NLLLoss2d=NLLLoss
torch.nn._reduction from .old_names: legacy_get_string
torch.nn.attention from .hints: SDPBackend sdpa_kernel=prefer
torch.nn.common_types from workbench.nn.arguments: _size_1_t=Sizes _size_2_t=Sizes _size_3_t=Sizes
    _size_any_t=Sizes
torch.nn.functional from workbench: Tensor
torch.nn.functional from .old_names: max_pool1d_with_indices max_pool2d_with_indices
    max_pool3d_with_indices
torch.nn.grad from .seldom_used: conv1d_input conv1d_weight conv2d_input conv2d_weight conv3d_input
    conv3d_weight
torch.nn.init from workbench.nn.init: constant=constant_ kaiming_normal=kaiming_normal_
    kaiming_uniform=kaiming_uniform_ normal=normal_ orthogonal=orthogonal_ uniform=uniform_
    dirac=dirac_ eye=eye_ sparse=sparse_ xavier_normal=xavier_normal_ xavier_uniform=xavier_uniform_
torch.nn.modules.conv from workbench.nn.modules.conv: _ConvTransposeNd=_ConvTranspose
torch.nn.modules.module from workbench.nn.modules.state: _EXTRA_STATE_KEY_SUFFIX=EXTRA_STATE
torch.nn.modules.transformer from .internals: _get_activation_fn
torch.nn.parameter from .internals: is_lazy
torch.nn.utils from workbench.nn.utils: clip_grad_norm=clip_grad_norm_
torch.nn.utils from .seldom_used: skip_init
torch.nn.utils.stateless from workbench.func: functional_call
torch.onnx from .declarations: is_in_onnx_export=no register_custom_op_symbolic=ignore
torch.onnx.symbolic_helper from .declarations: parse_args=unchanged
torch.optim.optimizer from .internals: ParamsT _default_to_fused_or_foreach
    _use_grad_for_differentiable required
torch.profiler from .declarations: kineto_available=no
torch.quantization from .quantization: quantize_dynamic
torch.serialization from typing: MAP_LOCATION=Any
torch.sparse from .old_names: DoubleTensor=sparse_doubles FloatTensor=sparse_floats
    HalfTensor=sparse_halves LongTensor=sparse_longs
torch.storage from workbench.ops.tensors.storages: TypedStorage UntypedStorage
torch.testing from .old_names: assert_allclose
torch.torch_version from .versions: TorchVersion
torch.types from .internals: Device Number _size=Sizes
torch.types from workbench: _device=device _dtype=dtype
torch.utils from .seldom_used: swap_tensors
torch.utils._python_dispatch from .declarations: is_traceable_wrapper_subclass=no
torch.utils._pytree from .internals: _dict_flatten _dict_unflatten _get_node_type
    _namedtuple_flatten _namedtuple_unflatten
torch.utils._pytree from workbench.core.pytree: LeafSpec=TreeSpec
    _register_pytree_node=register_pytree_node
torch.utils.checkpoint from .declarations: set_device_states=ignore
torch.utils.checkpoint from .internals: get_device_states
torch.utils.data from .declarations: functional_datapipe=unchanged
torch.utils.data.dataloader from .loading: _BaseDataLoaderIter _DatasetKind
    _MultiProcessingDataLoaderIter=_BaseDataLoaderIter
    _SingleProcessDataLoaderIter=_BaseDataLoaderIter
torch.utils.dlpack from workbench.interchange: from_dlpack to_dlpack
torch.utils.flop_counter from .flops: FlopCounterMode
torch.utils.hooks from workbench.core.graph: RemovableHandle
torch.utils.model_zoo from tqdm.auto: tqdm
torch.utils.model_zoo from workbench.hub: load_url=load_state_dict_from_url
torch.utils.tensorboard from .boards: SummaryWriter
torch.utils.tensorboard.summary from .boards: hparams
torch.version from .versions: __version__=VERSION cuda debug git_version hip rocm xpu
torch.xpu from .declarations: device_count=zero manual_seed=ignore manual_seed_all=ignore
"""

# Names that libraries import, subclass or test for, and that raise when they are used. `a.*` is all
# that is below `a`.
_ABSENT = {
    "of the tracers there are only torch.fx.symbolic_trace and torch.jit.trace": """
        fx._pytree.* fx.experimental.* fx.passes.* export.*
    """,
    "save the state_dict, and export the model from PyTorch": "onnx.* utils.mobile_optimizer.*",
    "of the ways to quantize a model there is only quantization.quantize_dynamic": """
        ao.* quantization.* nn.quantized.* nn.intrinsic.*
    """,
    "it is part of PyTorch's compiler; torch.compile works without it": """
        SymBool SymFloat SymInt _C.Graph _C.Value _prims_common.* sym_float utils._sympy.*
        _dynamo.* _higher_order_ops.* _inductor.* _custom_ops.* _subclasses.* cuda.CUDAGraph
        cuda.graph cuda.StreamContext
    """,
    "it is part of PyTorch's dispatcher; use torch.overrides.TorchFunctionMode": """
        _C.DispatchKey utils._python_dispatch.* utils._pytree._dict_flatten_with_keys
    """,
    "it compiles C++ against PyTorch; write the op with @workbench.pointwise": """
        utils.cpp_extension.*
    """,
    "of the ways to use several processes, there is only DistributedDataParallel over MPI": """
        distributed.DeviceMesh distributed.ProcessGroup distributed._composable.*
        distributed._functional_collectives.* distributed._shard.* distributed._tensor.*
        distributed.algorithms.* distributed.all_gather_into_tensor distributed.all_to_all_single
        distributed.checkpoint.* distributed.constants.* distributed.device_mesh.*
        distributed.elastic.* distributed.fsdp.* distributed.get_process_group_ranks
        distributed.launcher.* distributed.nn.* distributed.optim.* distributed.pipelining.*
        distributed.GroupMember distributed.new_group distributed.reduce_scatter distributed.scatter
        distributed.rpc.* distributed.tensor.* nn.SyncBatchNorm nn.modules.batchnorm.SyncBatchNorm
    """,
    "use torch.nn.functional.scaled_dot_product_attention with a mask": """
        nn.attention.flex_attention.*
    """,
    "call the scaler's unscale_, step and update": """
        amp.grad_scaler.OptState cuda.amp.grad_scaler.OptState
    """,
    "annotate with list[int]": """
        jit.annotations.BroadcastingList2 jit.annotations.BroadcastingList3
    """,
    "pad the tensors, and pass a mask": "nested.*",
    "use str(tensor) and torch.set_printoptions": "_tensor_str.*",
    "use concurrent.futures": "Future futures.*",
    "move each part to its device with to()": "nn.parallel.scatter nn.parallel.scatter_gather.*",
    "subclass torch.utils.data.IterableDataset": "utils.data.IterDataPipe utils.data.datapipes.*",
    "use torch.profiler.profile": "autograd.profiler.emit_nvtx",
    "read the file with torch.jit.load": "PyTorchFileReader",
}

_REASONS = {f"torch.{name}": why for why, names in _ABSENT.items() for name in names.split()}
ROWS = re.findall(r"^(\S+) from (\S+):(.*(?:\n .*)*)", _SUPPLIED, re.MULTILINE)
_PATHS = [*_REASONS, *(f"{path}._" for path in (*(row[0] for row in ROWS), *MOVED))]
_MODULES = {path.rsplit(".", cut)[0] for path in _PATHS for cut in range(1, path.count(".") + 1)}


def reason(path: str) -> str | None:
    """Why a name is absent, if the table has it."""
    wider = (path.rsplit(".", cut)[0] + ".*" for cut in range(1, path.count(".") + 1))
    return next((_REASONS[each] for each in (path, *wider) if each in _REASONS), None)


def has_module(path: str) -> bool:
    """Whether the tables name something in it."""
    return path in _MODULES


def files(package: str) -> list[str]:
    return _FILES.get(package, "").split()


@functools.cache
def supplied(path: str) -> dict[str, tuple[str, str]]:
    """The further names of a module, each with the module and the name that it has here."""
    found = {}
    for _, home, words in (row for row in ROWS if row[0] == path):
        home = f"{__package__}.supplied{home}" if home[0] == "." else home
        for word in words.split():
            found[word.partition("=")[0]] = home, word.rpartition("=")[2]
    return found


def supply(path: str, name: str) -> Any:
    home, own_name = supplied(path)[name]
    return getattr(importlib.import_module(home), own_name)


class Absent(ABCMeta):
    """The class of an absent name. It can be a base class, an annotation or a default."""

    _absent_path: str
    _absent_reason: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        __tracebackhide__ = True  # IPython then leaves this frame out.
        raise NotImplementedError(f"workbench has no {cls._absent_path}: {cls._absent_reason}")

    __iter__ = __enter__ = __exit__ = __call__

    def __getitem__(cls, parameters: Any) -> Absent:
        return cls

    def __getattr__(cls, name: str) -> Absent:
        if name.startswith("__") or "_absent_path" not in vars(cls):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return absent(f"{cls._absent_path}.{name}", cls._absent_reason)


@functools.cache
def absent(path: str, why: str) -> Absent:
    members = {"_absent_path": path, "_absent_reason": why, "__doc__": f"Absent: {why}."}
    return Absent(path.rpartition(".")[2], (), members)
