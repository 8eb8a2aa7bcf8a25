"""What every layer does: name itself, make its parameters and outputs, and append operators."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

from headrace.arguments import as_list
from headrace.errors import user_line
from headrace.fluid import unique_name
from headrace.fluid.framework import (
    DTypeSpec,
    Operator,
    Parameter,
    Program,
    Variable,
    convert_dtype,
    default_main_program,
    default_startup_program,
    dtype_is_floating,
)
from headrace.fluid.initializer import Constant, Initializer, Xavier
from headrace.fluid.missing import missing_names, with_refused_members
from headrace.fluid.param_attr import ParamAttr, ParamSpec, WeightNormParamAttr
from headrace.program.desc import VarType

Named = Mapping[str, Any]


@with_refused_members("paddle.fluid.layer_helper.LayerHelperBase")
class LayerHelperBase:
    """Makes variables whose names start with `name`, and appends operators."""

    def __init__(self, name: str, layer_type: str) -> None:
        self.name, self.layer_type = name, layer_type

    @property
    def main_program(self) -> Program:
        return default_main_program()

    @property
    def startup_program(self) -> Program:
        return default_startup_program()

    @overload
    def emit(
        self, op_type: str, inputs: Named, outputs: str = ..., /, *, into: Named | None = ..., **attrs: Any
    ) -> Variable: ...

    @overload
    def emit(
        self, op_type: str, inputs: Named, outputs: list[str], /, *, into: Named | None = ..., **attrs: Any
    ) -> list[Variable]: ...

    def emit(
        self,
        op_type: str,
        inputs: Named,
        outputs: str | list[str] = "Out",
        /,
        *,
        into: Named | None = None,
        **attrs: Any,
    ) -> Variable | list[Variable]:
        """Append an operator, and return the variable in the slot `outputs`, or a list for a list of slots.

        New variables are named in that order, and a slot listed twice gets two. `into` gives existing variables
        for any output slots. None, as an input, an attribute or a value in `into`, is left out.
        """
        given = {slot: var for slot, var in (into or {}).items() if var is not None}
        made: dict[str, list[Variable]] = {}
        results = []
        for slot in [outputs] if isinstance(outputs, str) else outputs:
            if slot not in given:
                made.setdefault(slot, []).append(self.create_variable_for_type_inference(None))
            results.append(given[slot] if slot in given else made[slot][-1])
        try:
            self.append_op(op_type, inputs, given | made, attrs)
        except Exception:
            for var in (var for variables in made.values() for var in variables):
                var.block._remove_var(var.name)
            raise
        return results[0] if isinstance(outputs, str) else results

    def append_op(self, *args: Any, **kwargs: Any) -> Operator:
        return self.main_program.current_block().append_op(*args, **kwargs)

    def create_parameter(
        self,
        attr: ParamSpec,
        shape: Iterable[int],
        dtype: DTypeSpec,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        stop_gradient: bool = False,
        type: VarType = VarType.LOD_TENSOR,
    ) -> Any:
        """A Parameter, declared in both programs and set in the startup one; or None if `attr` is False."""
        attr = copy.copy(ParamAttr._to_attr(attr))
        if attr is False:
            return None
        if not isinstance(attr, ParamAttr):
            raise TypeError(f"{self.layer_type} takes one ParamAttr for each parameter, got a list")
        if attr.name is None:
            attr.name = unique_name.generate(f"{self.name}.{'b' if is_bias else 'w'}")
        if attr.initializer is None:
            usual = Xavier() if dtype_is_floating(dtype) and not is_bias else Constant()
            attr.initializer = default_initializer or usual
        if isinstance(attr, WeightNormParamAttr):
            from headrace.fluid.weight_norm import normalised_weight  # which is made of layers

            return normalised_weight(self, attr, list(shape), dtype)
        self.startup_program.global_block().create_parameter(shape, dtype, type, **attr._to_kwargs(True))
        return self.main_program.global_block().create_parameter(shape, dtype, type, **attr._to_kwargs())

    def get_parameter(self, name: str) -> Parameter:
        parameter = self.main_program.global_block().var(name)
        if not isinstance(parameter, Parameter):
            raise user_line().error(f"{name} is not a parameter")
        return parameter

    def create_variable_for_type_inference(self, dtype: DTypeSpec | None, stop_gradient: bool = False) -> Variable:
        """A new temporary. The operator that writes it decides its shape and dtype."""
        name = unique_name.generate(f"{self.name}.tmp")
        return self.create_variable(name=name, dtype=dtype, persistable=False, stop_gradient=stop_gradient)

    create_tmp_variable = create_variable_for_type_inference  # its name until Fluid 1.1

    def create_variable(self, *args: Any, **kwargs: Any) -> Variable:
        return self.main_program.current_block().create_var(*args, **kwargs)

    def create_global_variable(self, persistable: bool = False, *args: Any, **kwargs: Any) -> Variable:
        return self.main_program.global_block().create_var(*args, persistable=persistable, **kwargs)

    def create_or_get_global_variable(self, name: str, *args: Any, **kwargs: Any) -> tuple[Variable, bool]:
        """The variable of that name in the first block, and whether it is new."""
        block = self.main_program.global_block()
        if block.has_var(name):
            return block.var(name), False
        return self.create_global_variable(*args, name=name, **kwargs), True

    def set_variable_initializer(self, var: Variable, initializer: Initializer) -> None:
        """Have the startup program set `var`."""
        self.startup_program.global_block().create_var(
            var.type, var.name, var.shape, var.dtype, persistable=True, initializer=initializer
        )


class LayerHelper(LayerHelperBase):
    """`kwargs` are the layer's arguments. It reads `name`, `param_attr`, `bias_attr`, `act` and the inputs."""

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        super().__init__(unique_name.generate(layer_type) if kwargs.get("name") is None else kwargs["name"], layer_type)
        self.kwargs = kwargs

    def multiple_input(self, input_param_name: str = "input") -> list[Variable]:
        given = self.kwargs.get(input_param_name, [])
        inputs = as_list(given)
        for each in inputs:
            if not isinstance(each, Variable):
                raise TypeError(f"{self.layer_type} takes a Variable as {input_param_name}, got {type(each).__name__}")
        return inputs

    def input(self, input_param_name: str = "input") -> Variable:
        inputs = self.multiple_input(input_param_name)
        if len(inputs) != 1:
            raise user_line().error(f"{self.layer_type} takes one variable as {input_param_name}, got {len(inputs)}")
        return inputs[0]

    def input_dtype(self, input_param_name: str = "input") -> VarType:
        """The dtype that all the variables in that argument have."""
        inputs = self.multiple_input(input_param_name)
        if len({each.dtype for each in inputs}) != 1:
            found = ", ".join(f"{each.name}: {convert_dtype(each.dtype)}" for each in inputs)
            raise user_line().error(f"{self.layer_type} needs inputs of one dtype, got [{found}]")
        return inputs[0].dtype

    @property
    def param_attr(self) -> Any:
        return ParamAttr._to_attr(self.kwargs.get("param_attr"))

    @property
    def bias_attr(self) -> Any:
        return ParamAttr._to_attr(self.kwargs.get("bias_attr"))

    def multiple_param_attr(self, length: int) -> list[ParamAttr]:
        """`param_attr` for each of `length` inputs."""
        attrs = self.param_attr if isinstance(self.param_attr, list) else [self.param_attr]
        if len(attrs) not in (1, length):
            raise user_line().error(f"{self.layer_type} has {length} inputs, but {len(attrs)} in param_attr")
        return [copy.copy(attrs[0]) for _ in range(length)] if len(attrs) == 1 else attrs

    def iter_inputs_and_params(self, input_param_name: str = "input") -> Iterator[tuple[Variable, ParamAttr]]:
        inputs = self.multiple_input(input_param_name)
        return zip(inputs, self.multiple_param_attr(len(inputs)))

    def append_bias_op(self, input_var: Variable, dim_start: int = 1, dim_end: int | None = None) -> Variable:
        """Add a bias that spans those axes, unless `bias_attr` is False."""
        shape: Sequence[int] = input_var.shape[dim_start:dim_end]
        bias = self.create_parameter(self.bias_attr, shape, input_var.dtype, is_bias=True)
        return input_var if bias is None else self.emit("elementwise_add", {"X": input_var, "Y": bias}, axis=dim_start)

    def append_activation(self, input_var: Variable) -> Variable:
        """Apply the operator that `act` names, if any."""
        act = self.kwargs.get("act")
        if not isinstance(act, str | None):
            raise TypeError(f"{self.layer_type} takes the name of an activation as act, such as 'relu'; got {act!r}")
        return input_var if act is None else self.emit(act, {"X": input_var})

    def is_instance(self, param_name: str, cls: type) -> None:
        """Raise TypeError unless that argument is a `cls`."""
        if not isinstance(given := self.kwargs.get(param_name), cls):
            raise TypeError(f"{self.layer_type} takes a {cls.__name__} as {param_name}, got {type(given).__name__}")


__getattr__ = missing_names("paddle.fluid.layer_helper")
