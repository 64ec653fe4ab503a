"""The CUDA C of a program's stages. loops.cuh has the macros that it uses."""

from collections.abc import Iterable, Iterator, Sequence

from blobgraph.backends.cuda.codegen.primitives import bits_of, c_type, cast, primitive
from blobgraph.backends.loops import REDUCTIONS, Instruction, neutral_element
from blobgraph.graph.spec import BOOL, DType

ENTRY = "generated"


def generate(instructions: Sequence[Instruction]) -> str:
    """A kernel that runs the instructions for each row of its jobs."""
    emitter = _Emitter(instructions)
    lines = [
        "if (run.has_ended()) return;",
        "const Job& job = job_of_block(jobs);",
        "const Row row(job);",
    ]
    for stage in sorted({instruction.stage for instruction in instructions}):
        numbers = [n for n, instruction in enumerate(instructions) if instruction.stage == stage]
        lines += emitter.sweep(numbers) if stage % 2 else map(emitter.statement, numbers)
    return "\n".join(_block(f"KERNEL {ENTRY}(Run run, Jobs jobs)", lines)) + "\n"


def _block(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" for line in lines), "}"]


def _element(access: Instruction) -> str:
    """A flag is read as a byte, since any byte but zero counts as true."""
    kind = "unsigned char" if access.dtype == BOOL else c_type(access.dtype)
    return f"ELEMENT({kind}, {access.slot}, {'at[k]' if access.stage % 2 else 'row.start'})"


def _combined(reduction: str, dtype: DType, *operands: str) -> str:
    return primitive(REDUCTIONS[reduction], dtype, operands)


class _Emitter:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions

    def _value(self, number: int) -> str:
        stage, name, *_ = self._instructions[number]
        return f"v{number}[k]" if name == "load" and stage % 2 else f"v{number}"

    def sweep(self, numbers: Sequence[int]) -> Iterator[str]:
        loads = {n: i for n in numbers if (i := self._instructions[n]).name == "load"}
        reductions = {n: i for n in numbers if (i := self._instructions[n]).name in REDUCTIONS}
        for number, (_, name, dtype, *_) in reductions.items():
            bits = bits_of(neutral_element(name, dtype), dtype)
            yield f"{c_type(dtype)} v{number} = from_bits<{c_type(dtype)}>({bits:#x}ULL);"
        loading = (f"v{number}[k] = {_element(load)};" for number, load in loads.items())
        computing = (self.statement(number) for number in numbers if number not in loads)
        body = [
            "Offsets at[AT_ONCE];",
            *(f"{c_type(load.dtype)} v{number}[AT_ONCE];" for number, load in loads.items()),
            *_block("FOR_EACH_AT_ONCE(k)", ["FIND(at[k], k);", *loading]),
            *_block("FOR_EACH_AT_ONCE(k)", computing),
        ]
        yield from _block("SWEEP", body)
        for number, (_, name, dtype, *_) in reductions.items():
            kind, result = c_type(dtype), _combined(name, dtype, "a", "b")
            combine = f"[]({kind} a, {kind} b) -> {kind} {{ return {result}; }}"
            yield f"v{number} = row.reduce(v{number}, {combine});"

    def statement(self, number: int) -> str:
        stage, name, dtype, numbers, _ = instruction = self._instructions[number]
        operands, once = (
            list(map(self._value, numbers)),
            "" if stage % 2 else "if (row.is_first()) ",
        )
        if name == "store":
            return f"{once}{_element(instruction)} = {operands[0]};"
        if name == "check":
            return f"{once}if (!{operands[0]}) run.refuse();"
        if name in REDUCTIONS:
            return f"v{number} = {_combined(name, dtype, operands[0], f'v{number}')};"
        return f"const {c_type(dtype)} v{number} = {self._expression(instruction, operands)};"

    def _expression(self, instruction: Instruction, operands: Sequence[str]) -> str:
        _, name, dtype, numbers, slot = instruction
        if name == "constant":
            return f"from_bits<{c_type(dtype)}>(job.constants[{slot}])"
        if name == "load":
            return _element(instruction)
        given = self._instructions[numbers[-1]].dtype
        if name == "cast":
            return cast(operands[0], given, dtype)
        return primitive(name, given, operands)
