"""The primitives that stand for a transform of a function until `expand_j` replaces them."""

from collections.abc import Sequence

from anfir.ir import Node
from anfir.ir.effects import effect
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Tuple, Type, value_type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin, static_size
from anfir.ops.control import Applies, require_agreement, types_of


class Transform(Applies):
    """A transform that is expanded before any transform around it."""


class Sealed(Applies):
    """A transform with its own derivative rules, which is expanded after those around it.

    The outer transforms do not look into its graphs.
    """


def value_of(node: Node) -> Type:
    """The type of a node's value. For a reference, the type of its contents."""
    return value_type(node.numeric.dtype, node.numeric.shape)


class _J(Transform):
    """`J(function, wrt, *arguments)`: the results, then the gradients of the first of them.

    `wrt` holds the positions of the arguments to differentiate by.
    """

    def arguments(self, operands: Sequence[Node]) -> Sequence[Node]:
        return operands[2:]

    def infer(self, function: Node, wrt: Node, *arguments: Node) -> Type:
        require_agreement(arguments, function.value.arguments)
        gradients = [arguments[position] for position in wrt.value]
        return types_of([*function.value.results, *gradients])


class _Jvp(Transform):
    """`jvp(function, wrt, outputs, *tangents, *arguments)`: the results, then some tangents.

    `wrt` and `outputs` are the positions of the arguments and results that have one, as a value.
    """

    def arguments(self, operands: Sequence[Node]) -> Sequence[Node]:
        return operands[3 + len(operands[1].value) :]

    def infer(self, function: Node, wrt: Node, outputs: Node, *rest: Node) -> Type:
        require_agreement(rest[len(wrt.value) :], function.value.arguments)
        results = function.value.results
        return Tuple((*types_of(results).items, *(value_of(results[k]) for k in outputs.value)))


class _Vmap(Transform):
    """`vmap(function, count, *arguments)` stacks the values `function(i, *arguments)`."""

    def infer(self, function: Node, count: Node, *arguments: Node) -> Type:
        require_agreement([count, *arguments], function.value.arguments)
        each = (result.numeric for result in function.value.results)
        return Tuple(tuple(Tensor(x.dtype, (static_size(count), *x.shape)) for x in each))


class _CustomVjp(Sealed):
    """`custom_vjp(forward, backward, (inputs, outputs), *arguments)` calls `forward`.

    That gives so many outputs, then what it saves. `backward(*saved, *cotangents)` gives the
    gradients by so many leading arguments. All of these but what is saved are values.
    """

    def arguments(self, operands: Sequence[Node]) -> Sequence[Node]:
        return operands[3:]

    def infer(self, forward: Node, backward: Node, counts: Node, *arguments: Node) -> Type:
        require_agreement(arguments, forward.value.arguments)
        return types_of(forward.value.results)


class _Shard(Sealed):
    """`shard(function, splits, sums, count, *arguments)` calls a pure function on each part.

    splits: for each argument None, or the position of the one that has the lengths of its parts.
        An argument that is an object stands for an array whose parts are on other machines.
    sums: for each result, whether those of the parts are added. Otherwise they are concatenated.
    """

    def arguments(self, operands: Sequence[Node]) -> Sequence[Node]:
        return operands[4:]

    def infer(self, function: Node, splits: Node, sums: Node, count: Node, *given: Node) -> Type:
        if len(given) != len(function.value.arguments):
            raise TypeError(f"{function.value} takes other arguments")
        pairs = zip((x.numeric for x in function.value.results), sums.value, strict=True)
        return Tuple(
            tuple(x if is_sum else Tensor(x.dtype, (None, *x.shape[1:])) for x, is_sum in pairs)
        )


class _Identity(Primitive):
    """Gives its first operand: a value, a reference or rows."""

    traits = Trait.VIEW | Trait.WHOLE | Trait.DISTINCT

    def infer(self, x: Node, *rest: Node) -> Type:
        return x.type

    def evaluate(self, x: object, *rest: object) -> object:
        return x

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis


class _StopGradient(_Identity):
    """No gradient passes through it."""

    samples = ("vector * np.sign(anfir.stop_gradient(vector))",)

    def batch_first(self, count: Node, x: Node) -> Node:
        return self(x)


class _GradInto(_Identity):
    """`grad_into(x, buffer)`. The innermost gradient adds the cotangent to the buffer."""

    effect = effect(back_mem=True)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term | None:
        return None if position else tangent


class _Duplicate(Primitive):
    """`duplicate(x)`: a buffer or list that acts as an independent copy of `x`.

    `find_aliases` replaces it with its operand, or with a copy.
    """

    fresh = True
    effect = effect(load=True)

    def infer(self, x: Node) -> Type:
        return x.type


j, jvp, vmap = _J("J"), _Jvp("jvp"), _Vmap("vmap")
custom_vjp, shard = _CustomVjp("custom_vjp"), _Shard("shard")
stop_gradient, grad_into = _StopGradient("stop_gradient"), _GradInto("grad_into")
duplicate = _Duplicate("duplicate")
