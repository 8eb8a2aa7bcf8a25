"""What headrace does not provide, and what to do instead. Errors, `headrace check` and the docs all read this table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Refusal:
    subject: str
    advice: str
    names: tuple[str, ...]
    """As scripts spell them. Each covers the names under it too."""
    is_absent: bool = False
    """If so, scripts may ask whether the names exist, and so they must not. Any other fails only once it is used."""

    def reason(self, name: str) -> str:
        return f"{name} belongs to {self.subject}, which headrace does not provide"

    def message(self, name: str) -> str:
        return f"{self.reason(name)}: {self.advice}"


def _under(module: str, names: str) -> tuple[str, ...]:
    return tuple(f"{module}.{name}" for name in names.split())


def _fluid(names: str) -> tuple[str, ...]:
    return _under("paddle.fluid", names)


_STRATEGIES = "incubate.fleet.parameter_server.distribute_transpiler.distributed_strategy"
_TABLE_TOOLS = "convert_dist_to_sparse_program load_persistables_for_increment load_persistables_for_inference"

REFUSALS = (
    Refusal(
        "imperative mode (dygraph)",
        "build a Program with fluid.layers, and get values from the fetch_list of Executor.run",
        (
            *_fluid("""dygraph dygraph_utils enable_dygraph disable_dygraph enable_imperative disable_imperative
                save_dygraph load_dygraph monkey_patch_varbase ComplexVariable VarBase core.VarBase core.ops
                framework.ComplexVariable framework.ParamBase framework._dygraph_tracer framework._varbase_creator
                Layer BCELoss BatchNorm BilinearTensorProduct Conv2D Conv2DTranspose Conv3D Conv3DTranspose Dropout
                Embedding FC GRUUnit GroupNorm InstanceNorm L1Loss LayerNorm Linear MSELoss NCE NLLLoss PRelu Pool2D
                SpectralNorm TreeConv layer_helper.LayerHelperBase.to_variable"""),
            *_under("paddle.fluid.Variable", "numpy backward gradient clear_gradient detach set_value"),
            *_under("paddle.fluid.optimizer.Optimizer", "clear_gradients current_step_lr set_dict state_dict"),
            *_under("paddle", "complex incubate"),
        ),
    ),
    Refusal(
        "the Paddle 2 API",
        "use the static graphs of paddle.fluid, as in version 1.8",
        _under(
            "paddle",
            """amp autograd callbacks device distribution fft framework hapi hub inference io jit linalg metric nn onnx
            optimizer regularizer static tensor text vision CPUPlace CUDAPlace DataParallel Model ParamAttr Tensor
            disable_static get_device in_dynamic_mode is_compiled_with_cuda load no_grad save seed set_device summary
            to_tensor arange argmax cast concat full matmul mean ones rand randn reshape sum transpose zeros""",
        ),
        is_absent=True,
    ),
    Refusal(
        "the v2 API of 2017",
        "write the model with paddle.fluid; its readers are now paddle.batch, paddle.reader and paddle.dataset",
        _under("paddle", "v2 trainer trainer_config_helpers"),
        is_absent=True,
    ),
    Refusal(
        "Baidu's own parameter server (PSLib) and its workers",
        "use the fleet of incubate.fleet.parameter_server.distribute_transpiler",
        _fluid("""device_worker distributed distribute_lookup_table trainer_desc trainer_factory fleet
            incubate.fleet.parameter_server.pslib transpiler.collective.SingleProcessMultiThread"""),
    ),
    Refusal(
        "the inner parts of Fluid's transpilers and fleets",
        "use DistributeTranspiler, or fleet.distributed_optimizer with a role maker such as PaddleCloudRoleMaker",
        (
            *_under("paddle.fluid.transpiler.details", "UnionFind VarStruct VarsDistributed ufind vars_distributed"),
            *_under("paddle.fluid.transpiler.distribute_transpiler", "VarBlock same_or_split_var slice_variable"),
            *_under("paddle.fluid.incubate.fleet.collective", "CollectiveOpBasedOptimizer DistFCConfig LambConfig"),
            "paddle.fluid.incubate.fleet.base.role_maker.MPIRoleMaker",
        ),
    ),
    Refusal(
        "the dumps that Fluid's workers write",
        "give the variables in the fetch_list of train_from_dataset",
        _under(f"paddle.fluid.{_STRATEGIES}.DistributedStrategy", "get_debug_opt set_debug_opt"),
    ),
    Refusal(
        "Fluid's tools for PSLib's jobs and for the files of its distributed tables",
        "save with fleet.save_persistables, and load with fleet.init_server or fluid.io",
        (
            *_under("paddle.fluid.incubate.fleet.utils", "fleet_barrier_util fleet_util http_server utils"),
            "paddle.fluid.contrib.utils.lookup_table_utils",
            *_under("paddle.fluid.contrib", _TABLE_TOOLS),
            *_under("paddle.fluid.contrib.utils", _TABLE_TOOLS),
        ),
    ),
    Refusal(
        "the datasets of PSLib and PaddleBox",
        "use a QueueDataset or an InMemoryDataset, with a sample on each line",
        (
            "paddle.fluid.dataset.BoxPSDataset",
            *_under("paddle.fluid.dataset.DatasetBase", "set_pv_batch_size set_rank_offset"),
            *_under(
                "paddle.fluid.dataset.InMemoryDataset",
                """generate_local_tables_unlock get_pv_data_size postprocess_instance preprocess_instance
                set_current_phase set_enable_pv_merge set_feed_type set_generate_unique_feasigns set_merge_by_lineid
                set_merge_by_sid set_parse_logkey""",
            ),
        ),
    ),
    Refusal(
        "training in a pipeline of devices",
        "call minimize on the inner optimizer, whose step uses every core",
        _fluid("optimizer.PipelineOptimizer"),
    ),
    Refusal(
        "the tools for compressing models (slim)",
        "use the passes of contrib.slim.quantization, or compress the model with the original and run it here",
        (
            "paddle.fluid.contrib.Compressor",
            *_under("paddle.fluid.contrib.slim", "Compressor core distillation graph nas prune searcher"),
            *_under("paddle.fluid.contrib.slim.quantization", "QuantizationStrategy quantization_strategy"),
        ),
    ),
    Refusal(
        "quantization for MKL-DNN",
        "give the model that was trained with fake quantization to headrace.load, or run `headrace quantize`",
        (
            *_under(
                "paddle.fluid.contrib.slim.quantization",
                """MKLDNNPostTrainingQuantStrategy Qat2Int8MkldnnPass QatInt8MkldnnPass mkldnn_post_training_strategy
                qat2_int8_mkldnn_pass qat_int8_mkldnn_pass""",
            ),
        ),
    ),
    Refusal(
        "Fluid's aids for inspecting a program",
        "print the program, run it under fluid.profiler for its operations and memory, or set FLAGS_check_nan_inf",
        (
            *_fluid("contrib.model_stat contrib.op_freq_statistic contrib.op_frequence"),
            *_under(
                "paddle.fluid.debugger",
                """prepare_fast_nan_inf_debug run_fast_nan_inf_debug repr_attr repr_data_type repr_lodtensor repr_op
                repr_selected_rows repr_tensor repr_tensor_array repr_var""",
            ),
        ),
    ),
    Refusal(
        "the pyramid-hash operator, with its own optimizer and Bloom filters",
        "hash n-grams with layers.sequence_enumerate and layers.hash, and look them up with layers.embedding",
        _fluid("contrib.search_pyramid_hash contrib.layers.search_pyramid_hash"),
    ),
    Refusal(
        "operators written in C++",
        "build the operator from layers, or call Python with layers.py_func",
        _fluid("load_op_library framework.load_op_library"),
    ),
    Refusal(
        "the stages of Fluid's own inference engine",
        "create_paddle_predictor does all that a model needs",
        (
            "paddle.fluid.core.AnalysisConfig.enable_lite_engine",
            *_under("paddle.fluid.core.AnalysisPredictor", "analysis_argument init"),
        ),
    ),
    Refusal(
        "the parallel blocks of early Fluid",
        "build the net once, outside any block; each step uses every core",
        _fluid("layers.ParallelDo"),
    ),
    Refusal(
        "the AsyncExecutor of early Fluid",
        "use DatasetFactory and Executor.train_from_dataset",
        _fluid("AsyncExecutor async_executor"),
    ),
    Refusal(
        "a private build of Fluid",
        "make the weight with layers.create_parameter, and use elementwise_mul and elementwise_add",
        _fluid("layers.elementwise_add_with_weight"),
    ),
    Refusal(
        "the RecordIO files of early Fluid",
        "give the reader itself to a DataLoader or a DataFeeder",
        ("paddle.dataset.common.convert", *_fluid("recordio_writer layers.open_files layers.open_recordio_file")),
    ),
    Refusal(
        "the inner parts of Fluid's launchers",
        "run paddle.distributed.launch or `headrace launch` as a command",
        _under("paddle.distributed", "cloud_utils utils"),
    ),
)

_BY_NAME = {name: refusal for refusal in REFUSALS for name in refusal.names}


def refusal_of(name: str) -> Refusal | None:
    """The row that covers a dotted name."""
    while name and name not in _BY_NAME:
        name = name.rpartition(".")[0]
    return _BY_NAME.get(name)
