"""Steps that pack weights, compiled apart so that they run only when the weights change."""

from collections.abc import Collection

from blobgraph.backends.interface import Buffer, Launch, Linker, Storage, storages_of
from blobgraph.compiler.builder import Prepacking
from blobgraph.compiler.linking import compile_steps
from blobgraph.compiler.steps import Move
from blobgraph.locks import cached_property
from blobgraph.sizes import is_variable


class Prepacker:
    """The steps of one prepacking. Equal keys mean equal results, which nets then share."""

    def __init__(self, prepacking: Prepacking, used_later: Collection[Storage]) -> None:
        self.sources, steps = prepacking
        numbers = {storage: number for number, storage in enumerate(self.sources)}
        own = [s for step in steps for s in storages_of(step) if s not in numbers]
        own = list(dict.fromkeys(own))
        numbers.update((storage, len(self.sources) + at) for at, storage in enumerate(own))
        self.results = [storage for storage in own if storage in used_later]
        self.transients = [storage for storage in own if storage not in used_later]
        self.steps = steps

        def canonical(argument: object) -> object:
            if not isinstance(argument, Buffer):
                return argument
            storage = argument.storage
            return numbers[storage], argument.offset, storage.nbytes, storage.device, storage.blob

        self.key = (
            *(numbers[storage] for storage in self.results),
            *(step.kernel if isinstance(step, Launch) else Move for step in steps),
            *(canonical(argument) for step in steps for argument in step.arguments),
        )
        self.is_variable = is_variable(self.key)

    @cached_property
    def link(self) -> Linker:
        return compile_steps(self.steps, lambda storage: storage, "")
