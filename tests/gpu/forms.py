"""The arithmetic PTX forms that compare_forms.py tries, and the kernel that holds each."""

import itertools
import re
import struct
from dataclasses import dataclass

ROUND = "{rn,rz,rm,rp}"
TO_INTEGER = "{rni,rzi,rmi,rpi}"
FTZ = "{,.ftz}"
SAT = "{,.sat}"
INT = "{u16,s16,u32,s32,u64,s64}"
ANY_INT = "{u8,s8,u16,s16,u32,s32,u64,s64}"
BITS = "{b16,b32,b64}"
FLOAT = "{f32,f64}"
HALF = "{f16,f16x2,bf16,bf16x2}"
SCALAR = "{f16,bf16,f32,f64}"
RELATION = "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}"

# Each line is a mnemonic with alternatives in braces, then its destination and sources. An operand
# is a type, or A or B for the mnemonic's first or second type, or W for twice the first. `n` is a
# u32 that is mostly small, `pair` two predicates, and a number stands for itself. Forms that the
# reference refuses are dropped, so a line may be generous.
PATTERNS = f"""
{{add,sub,mul}}{{,.rz,.rm,.rp}}{FTZ}{SAT}.{FLOAT} A A A
{{fma,mad}}.{ROUND}{FTZ}{SAT}.{FLOAT} A A A A
{{neg,abs}}{FTZ}.{{f32,f64,f16,f16x2,bf16,bf16x2}} A A
copysign.{FLOAT} A A A
{{min,max}}{FTZ}{{,.NaN}}{{,.xorsign.abs}}.{{f32,f64,f16,f16x2,bf16,bf16x2}} A A A
div.{{rn,rz,rm,rp,approx,full}}{FTZ}.{FLOAT} A A A
{{rcp,sqrt}}.{ROUND}{FTZ}.{FLOAT} A A
{{rcp,sqrt,rsqrt,sin,cos,lg2,ex2,tanh}}.approx{FTZ}.{FLOAT} A A
{{ex2,tanh}}.approx{FTZ}.{HALF} A A
testp.{{finite,infinite,number,notanumber,normal,subnormal}}.{FLOAT} pred A
setp.{RELATION}.{SCALAR} pred A A
setp.{{lt,neu}}{FTZ}.{{f32,f64,f16x2,bf16x2}} pair A A
setp.{{le,gtu}}.{{and,or,xor}}.{{f32,f64,f16x2,bf16x2}} pair A A pred
set.{{lt,geu}}{FTZ}.{{u16,s32,f16,bf16,f32}}.{SCALAR} A B B
set.{{eq,gtu}}{FTZ}.{{u32,f16x2,bf16x2}}.{{f16x2,bf16x2}} A B B
set.ne.{{and,or,xor}}.{{u32,f32,f16}}.{{f32,f64,f16,s32}} A B B pred
slct{FTZ}.{BITS}.{{f32,s32}} A A A B
{{add,sub,mul}}{FTZ}{SAT}.{HALF} A A A
fma.rn{{,.oob}}{FTZ}{{,.sat,.relu}}.{HALF} A A A A
cvt.{ROUND}.{SCALAR}.{ANY_INT} A B
cvt.rn.sat.{SCALAR}.s32 A B
cvt.{TO_INTEGER}.{ANY_INT}.{SCALAR} A B
cvt.{{rmi,rpi}}.ftz.{ANY_INT}.f32 A B
cvt.rzi.{{u8,s8,u16,s16}}.{SCALAR} b32 B
cvt{{,.rn,.rz,.rm,.rp}}{FTZ}{SAT}.{SCALAR}.{SCALAR} A B
cvt.{TO_INTEGER}{FTZ}{SAT}.{{f16.f16,bf16.bf16,f32.f32,f64.f64}} A B
cvt.{{rn,rz,rna}}{{,.relu}}{{,.satfinite}}.{{f16,bf16,tf32}}.f32 A B
cvt.{{rn,rz}}{{,.relu}}{{,.satfinite}}.{{f16x2,bf16x2,e4m3x2,e5m2x2}}.f32 A B B
cvt.rn{{,.relu}}.satfinite.{{e4m3x2,e5m2x2}}.f16x2 A B
cvt.rn{{,.relu}}.f16x2.{{e4m3x2,e5m2x2}} A B
cvt{SAT}.{ANY_INT}.{ANY_INT} A B
cvt.pack.sat.{{u16,s16}}.s32 b32 B B
cvt.pack.sat.{{u8,s8,u4,s4,u2,s2}}.s32.b32 b32 B B b32
{{add,sub,mul.lo,mul.hi,div,rem,min,max}}.{INT} A A A
{{add,min,max}}.{{u16x2,s16x2}} A A A
{{add.sat,sub.sat,min.relu,max.relu}}.s32 A A A
{{min,max}}.relu.s16x2 A A A
{{mad.lo,mad.hi,sad}}.{INT} A A A A
{{mad,mad24}}.hi.sat.s32 A A A A
mul.wide.{{u16,s16,u32,s32}} W A A
mad.wide.{{u16,s16,u32,s32}} W A A W
mul24.{{lo,hi}}.{{u32,s32}} A A A
mad24.{{lo,hi}}.{{u32,s32}} A A A A
{{dp4a,dp2a.lo,dp2a.hi}}.{{u32,s32}}.{{u32,s32}} b32 A B b32
{{neg,abs}}.{{s16,s32,s64}} A A
{{and,or,xor}}.{{pred,b16,b32,b64}} A A A
{{not,cnot,brev}}.{{pred,b16,b32,b64}} A A
lop3.b32 A A A A {{0x1e,0x96,0xca,0xe8}}
shl.{BITS} A A n
shr.{INT} A A n
shf.{{l,r}}.{{wrap,clamp}}.b32 A A A n
{{popc,clz}}.{{b32,b64}} u32 A
bfind{{,.shiftamt}}.{{u32,s32,u64,s64}} u32 A
bfe.{{u32,s32,u64,s64}} A A n n
bfi.{{b32,b64}} A A A n n
szext.{{wrap,clamp}}.{{u32,s32}} A A n
bmsk.{{wrap,clamp}}.b32 A n n
prmt.b32{{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}} A A A A
selp.{BITS} A A A pred
setp.{{eq,ne,lt,le,gt,ge}}.{INT} pair A A
setp.{{lt,eq}}.{{and,or,xor}}.{{s16,u32,s64}} pair A A pred
set.{{lt,eq}}.{{u32,f32,f16,bf16}}.{INT} A B B
"""

TYPE = re.compile(r"pred|(?:b|u|s|f|bf|tf)\d+(?:x2)?|e\dm\dx2")
FLOAT_IMMEDIATES = (3.0, -0.25, 0.0, 1.0, 0.1)
INTEGER_IMMEDIATES = (7, -1, 16, 1000, -0x12345678ABD, 0)
COUNT_IMMEDIATES = (0, 5, 24, 32, 45, 70)
DIVISORS = (1, 2, 3, 10, 641, -7, -16, 1000000007, 1 << 30, 1 << 31, 1 << 40, 1 << 63)


def width(kind: str) -> int:
    """The bits of the register that holds an operand of this kind."""
    if kind in ("pred", "pair", "n"):
        return 32
    if kind.startswith("e"):
        return 16
    lanes = 2 if kind.endswith("x2") else 1
    return max(16, lanes * int(kind.removesuffix("x2").lstrip("bfstu")))


@dataclass(frozen=True)
class Form:
    """One instruction. Each source is a kind of operand, or the text of an immediate."""

    mnemonic: str
    result: str
    sources: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.mnemonic} {', '.join((self.result, *self.sources))}"

    def loaded(self) -> tuple[str, ...]:
        """The kinds of the sources that come from memory."""
        return tuple(source for source in self.sources if not source[0].isdigit())

    def kernel(self, name: str) -> str:
        """A kernel on one line. Sources and result are arrays with 8 bytes for each thread."""
        lines = [
            ".reg .b64 %at, %in<4>, %out, %b64_<5>; .reg .b32 %i, %b32_<5>;",
            ".reg .b16 %b16_<5>; .reg .pred %p<6>;",
            "mov.u32 %i, %ctaid.x; mov.u32 %b32_0, %tid.x; mad.lo.u32 %i, %i, 256, %b32_0;",
            "mul.wide.u32 %at, %i, 8;",
        ]
        operands = []
        slots = itertools.count()
        for source in self.sources:
            if source[0].isdigit():
                operands.append(source)
                continue
            i = next(slots)
            register = f"%b{width(source)}_{i}"
            lines.append(f"ld.param.u64 %in{i}, [in{i}]; add.u64 %in{i}, %in{i}, %at;")
            lines.append(f"ld.global.b{width(source)} {register}, [%in{i}];")
            if source == "pred":
                lines.append(f"setp.ne.u32 %p{i}, {register}, 0;")
            operands.append(f"%p{i}" if source == "pred" else register)
        result = f"%b{width(self.result)}_4"
        destination = {"pred": "%p4", "pair": "%p4|%p5"}.get(self.result, result)
        lines.append(f"{self.mnemonic} {', '.join((destination, *operands))};")
        if self.result in ("pred", "pair"):
            lines.append(f"selp.u32 {result}, 1, 0, %p4;")
        if self.result == "pair":
            lines.append(f"@%p5 add.u32 {result}, {result}, 2;")
        lines.append("ld.param.u64 %out, [out]; add.u64 %out, %out, %at;")
        lines.append(f"st.global.b{width(self.result)} [%out], {result}; ret;")
        parameters = ", ".join(f".param .u64 {p}" for p in ("out", "in0", "in1", "in2", "in3"))
        return f".visible .entry {name}({parameters}) {{ {' '.join(lines)} }}"


def expand(pattern: str) -> list[str]:
    """Every choice among the alternatives in braces."""
    parts = [part.split(",") for part in re.split("[{}]", pattern)]
    return ["".join(choice) for choice in itertools.product(*parts)]


def parse(line: str) -> Form:
    mnemonic, *operands = line.split()
    types = [word for word in mnemonic.split(".")[1:] if TYPE.fullmatch(word)]
    names = dict(zip("AB", types, strict=False)) | {"W": f"{types[0][0]}{2 * width(types[0])}"}
    result, *sources = (names.get(operand, operand) for operand in operands)
    return Form(mnemonic, result, tuple(sources))


def immediates(kind: str, divisor: bool) -> list[str]:
    if kind == "f32":
        return [f"0f{struct.pack('>f', value).hex()}" for value in FLOAT_IMMEDIATES]
    if kind == "f64":
        return [f"0d{struct.pack('>d', value).hex()}" for value in FLOAT_IMMEDIATES]
    if kind == "n":
        return [str(count) for count in COUNT_IMMEDIATES]
    if not re.fullmatch(r"[bus]\d+", kind):
        return []
    values = [value % (1 << width(kind)) for value in (DIVISORS if divisor else INTEGER_IMMEDIATES)]
    return [hex(value) for value in values if value or not divisor]


def with_immediates(form: Form, rotation: int) -> list[Form]:
    """Variants with immediates: all for a divisor or a count, else one for each source."""
    variants = []
    for i, kind in enumerate(form.sources):
        divisor = i == 1 and form.mnemonic.startswith(("div", "rem"))
        choices = immediates(kind, divisor)
        if choices and not divisor and kind != "n":
            choices = [choices[(rotation + i) % len(choices)]]
        for text in choices:
            sources = (*form.sources[:i], text, *form.sources[i + 1 :])
            variants.append(Form(form.mnemonic, form.result, sources))
    if form.sources[-2:] == ("n", "n"):
        for counts in itertools.product(immediates("n", divisor=False), ("0", "8", "40")):
            variants.append(Form(form.mnemonic, form.result, (*form.sources[:-2], *counts)))
    return [variant for variant in variants if variant.loaded()]


def all_forms() -> list[Form]:
    plain = [parse(line) for pattern in PATTERNS.strip().splitlines() for line in expand(pattern)]
    variants = (with_immediates(form, rotation) for rotation, form in enumerate(plain))
    return list(dict.fromkeys(itertools.chain(plain, *variants)))
