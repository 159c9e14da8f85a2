//! Templates for computing a value: single instructions, and the patterns that optimisers look for.
//!
//! Each has one result for all operands. Floats that round name how, which bars contraction.

use super::expression::Class;

type Table = &'static [&'static str];

/// The tables whose templates give a value of `class`. One that is listed twice is drawn more.
pub(super) fn producing(class: Class, floats: bool) -> Vec<Table> {
    let (mut tables, from_floats): (Vec<Table>, Table) = match class {
        Class::Word => (vec![INTEGER, INTEGER, IDIOMS, WORD, WORD, LONG], INTEGER_FROM_FLOAT),
        Class::Double => (vec![INTEGER, INTEGER, IDIOMS, DOUBLE, DOUBLE, LONG], INTEGER_FROM_FLOAT),
        Class::Half => (vec![INTEGER, INTEGER, IDIOMS, HALF], INTEGER_FROM_FLOAT),
        Class::Predicate => (vec![PREDICATE, PREDICATE, PREDICATE], PREDICATE_FROM_FLOAT),
        Class::F32 => return vec![FLOAT, FLOAT, F32],
        Class::F64 => return vec![FLOAT, FLOAT, FLOAT, F64],
    };
    tables.extend(floats.then_some(from_floats));
    tables
}

const INTEGER: Table = &[
    "mov.b~ {=}, {X}",
    "add.$~ {=}, {x}, {X}",
    "add.$~ {=}, {x}, {X}",
    "sub.$~ {=}, {X}, {X}",
    "mul.{lo|lo|hi}.$~ {=}, {x}, {X}",
    "mad.{lo|lo|hi}.$~ {=}, {x}, {X}, {X}",
    "{min|max}.$~ {=}, {x}, {X}",
    "{neg|abs}.s~ {=}, {x}",
    "{and|or|xor}.b~ {=}, {x}, {X}",
    "{and|or|xor}.b~ {=}, {X}, {x}",
    "{not|not|cnot}.b~ {=}, {x}",
    "{shl.b|shr.u|shr.s}~ {=}, {x}, {0..~}",
    "{shl.b|shr.u|shr.s}~ {=}, {x}, {1|2|3|8|16|24|31|32|33|63|64|200}",
    "and.b32 {1r}, {r}, {7|31|63|127}; {shl.b|shr.u|shr.s}~ {=}, {X}, {1r}",
    "{shl.b|shr.u|shr.s}~ {=}, {X}, {r}",
    "selp.b~ {=}, {X}, {X}, {p}",
    "slct.b~.s32 {=}, {X}, {X}, {r}",
    "sad.$~ {=}, {x}, {X}, {X}",
    "cvt.{u|s}~.{u|s}{8|16|32} {=}, {r}",
    "cvt.{u|s}~.{u|s}64 {=}, {d}",
    "cvt.{u|s}~.{u|s}{8|16} {=}, {h}",
];

const IDIOMS: Table = &[
    "{add|sub}.$~ {1x}, {x}, {X}; {add|sub}.$~ {2x}, {1x}, {X}; {add|sub}.$~ {=}, {X}, {2x}",
    "add.$~ {1x}, {x}, {#x}; add.$~ {=}, {1x}, {#x}",
    "mov.b~ {1x}, {x}; mov.b~ {2x}, {X}; mul.{lo|hi}.$~ {3x}, {1x}, {2x}; \
     mul.{lo|hi}.{u|s}~ {4x}, {2x}, {1x}; sub.s~ {=}, {3x}, {4x}",
    "{add.s|min.s|max.s|min.u|max.u}~ {1x}, {x}, {X}; {min|max}.$~ {=}, {1x}, {X}",
    "neg.s~ {1x}, {x}; {add|sub|mul.lo|min|max}.$~ {=}, {1x}, {X}",
    "mul.lo.$~ {1x}, {x}, {X}; {add|sub}.$~ {=}, {X}, {1x}",
    "shl.b~ {1x}, {x}, {0..~}; {add.s|sub.s|or.b|xor.b}~ {=}, {1x}, {X}",
    "shr.$~ {1x}, {x}, {0..~}; {add.s|and.b|or.b}~ {=}, {1x}, {X}",
    "{shl.b|shr.u|shr.s}~ {1x}, {x}, {0..~}; {shl.b|shr.u|shr.s}~ {=}, {1x}, {0..~}",
    "{and|or}.b~ {1x}, {x}, {#x}; {shl.b|shr.u|shr.s}~ {2x}, {1x}, {0..~}; and.b~ {=}, {2x}, {#x}",
    "{shl.b|shr.u|shr.s}~ {1x}, {x}, {0..3*8}; and.b~ {=}, {1x}, {255|0xff00|0xffff}",
    "and.b~ {1x}, {x}, {#x}; and.b~ {2x}, {x}, {#x}; {add.s|or.b|min.s|mul.hi.u}~ {=}, {1x}, {2x}",
    "mov.b~ {1x}, {x}; shl.b~ {2x}, {1x}, {8|13}; shr.u~ {3x}, {1x}, {3|8|19|24|51|56}; \
     or.b~ {=}, {2x}, {3x}",
    "not.b~ {1x}, {x}; {and|or|xor}.b~ {2x}, {1x}, {X}; {and|or|xor}.b~ {3x}, {x}, {X}; \
     {and|or|xor}.b~ {=}, {2x}, {3x}",
    "mov.b~ {1x}, {x}; {and|or|xor}.b~ {2x}, {1x}, {X}; not.b~ {3x}, {2x}; \
     {and.b|or.b|xor.b|add.s|sub.s}~ {=}, {3x}, {1x}",
    "mov.b~ {1x}, {x}; {sub.s|xor.b|and.b|min.u|add.s|mul.lo.s}~ {=}, {1x}, {1x}",
    "selp.$~ {1x}, {1|-1|0}, {0|0|1}, {p}; {add.s|sub.s|and.b|xor.b|mul.lo.s}~ {=}, {X}, {1x}",
    "mov.b~ {1x}, {x}; mov.b~ {2x}, {X}; setp.{lt|le|gt|ge|eq}.$~ {3p}, {1x}, {2x}; \
     selp.b~ {=}, {1x}, {2x}, {3p}",
    "mov.b~ {1x}, {x}; {add.s|xor.b|mul.lo.s}~ {2x}, {1x}, {X}; selp.b~ {=}, {2x}, {1x}, {p}",
    "mov.pred {1p}, {p}; selp.b~ {2x}, {X}, {X}, {1p}; selp.b~ {=}, {2x}, {X}, {1p}",
    "max.$~ {1x}, {x}, {#x}; min.$~ {=}, {1x}, {#x}",
    "{div|rem}.$~ {=}, {x}, {1|2|3|7|8|10|255|641|4096|-5|-16}",
    // The divisor is neither 0 nor -1.
    "or.b~ {1x}, {x}, 1; and.b~ {2x}, {1x}, {-3|253}; {div|rem}.$~ {=}, {X}, {2x}",
];

/// Instructions that exist for 32 and 64 bits only.
const LONG: Table = &[
    "brev.b~ {=}, {x}",
    "bfe.$~ {=}, {x}, {0..~}, {0..~}",
    "bfe.$~ {=}, {x}, {0..3*8}, {8|16}",
    "and.b32 {1r}, {r}, 63; and.b32 {2r}, {r}, 31; bfe.$~ {=}, {x}, {1r}, {2r}",
    "bfi.b~ {=}, {X}, {X}, {0..~}, {0..~}",
    "and.b32 {1r}, {r}, 63; bfi.b~ {=}, {x}, {x}, {1r}, {0..~}",
    "add.cc.u~ {1x}, {x}, {X}; addc.u~ {2x}, {X}, {X}; xor.b~ {=}, {1x}, {2x}",
    "add.cc.u~ {1x}, {x}, {X}; addc.cc.u~ {2x}, {1x}, {X}; addc.u~ {=}, {2x}, {X}",
    "sub.cc.u~ {1x}, {X}, {X}; subc.cc.u~ {2x}, {X}, {1x}; subc.u~ {=}, {2x}, {X}",
    "mad.lo.cc.u~ {1x}, {x}, {X}, {X}; madc.hi.cc.u~ {2x}, {x}, {X}, {1x}; addc.u~ {=}, {2x}, 0",
    "mov.b~ {1x}, {x}; add.u~ {2x}, {1x}, {X}; setp.lt.u~ {3p}, {2x}, {1x}; \
     selp.u~ {4x}, 1, 0, {3p}; add.u~ {=}, {4x}, {X}",
    "ld.const.b~ {1x}, [table+{0..7*8}]; {add.s|sub.s|mul.lo.s|and.b|max.u}~ {=}, {1x}, {X}",
];

const WORD: Table = &[
    "mul.wide.$16 {=}, {h}, {H}",
    "mad.wide.$16 {=}, {h}, {H}, {R}",
    "mul24.{lo|hi}.$32 {=}, {r}, {R}",
    "mad24.{lo|hi}.$32 {=}, {r}, {R}, {R}",
    "{add|sub}.sat.s32 {=}, {r}, {R}",
    "{popc.b|clz.b|bfind.u|bfind.s|bfind.shiftamt.u}32 {=}, {r}",
    "{popc.b|clz.b|bfind.u|bfind.s|bfind.shiftamt.s}64 {=}, {d}",
    "prmt.b32 {=}, {r}, {R}, {0..65535}",
    "prmt.b32{||.f4e|.b4e|.rc8|.ecl|.ecr|.rc16} {=}, {r}, {R}, {R}",
    "prmt.b32 {1r}, {r}, {R}, {0..65535}; prmt.b32 {=}, {1r}, {R}, {0..65535}",
    "prmt.b32 {1r}, {r}, {0|-1}, {0x4440|0x7771|0x8880|0x9910|0x5410|0x3210|0x0123}; \
     {and.b|shr.u|shr.s|shl.b}32 {=}, {1r}, {8|16|24|255}",
    "and.b32 {1r}, {r}, {255|0xffff}; shl.b32 {2r}, {r}, {8|16|24}; {or.b|add.s}32 {=}, {1r}, {2r}",
    "lop3.b32 {=}, {r}, {R}, {R}, {0..255}",
    "shf.{l|r}.{wrap|clamp}.b32 {=}, {R}, {R}, {R}",
    "shf.{l|r}.{wrap|clamp}.b32 {=}, {r}, {r}, {0..33}",
    "mov.b32 {=}, <{h}, {h}>",
    "mov.b64 <{1r}, {2r}>, {d}; {add.s|xor.b}32 {=}, {1r}, {2r}",
    "shr.$64 {1d}, {d}, {32|32|31|33}; cvt.u32.u64 {=}, {1d}",
    "mul.wide.$32 {1d}, {r}, {R}; shr.u64 {2d}, {1d}, {32..40}; cvt.u32.u64 {=}, {2d}",
    "cvt.sat.{u8.s32|s8.s32|u16.s32|s16.u32|u32.s32|s32.u32} {=}, {r}",
    "cvt.sat.{u|s}32.{u|s}64 {=}, {d}",
    "set.{eq|ne|lt|ge}.u32.$32 {=}, {r}, {R}",
    "set.{lt|ge}.{and|or|xor}.s32.$64 {=}, {d}, {D}, {!}{p}",
    "dp4a.{u|s}32.{u|s}32 {=}, {r}, {r}, {R}",
    "dp2a.{lo|hi}.{u|s}32.{u|s}32 {=}, {r}, {r}, {R}",
    "szext.{wrap|clamp}.$32 {=}, {r}, {0..40}",
    "bmsk.{wrap|clamp}.b32 {=}, {R}, {0..40}",
    "{add|min|max}.$16x2 {=}, {r}, {r}",
    "mov.u32 {1r}, {%ntid.x|%ctaid.x|%nctaid.y|%ntid.z}; {add|mul.lo}.s32 {=}, {1r}, {R}",
];

const DOUBLE: Table = &[
    "mul.wide.$32 {=}, {r}, {R}",
    "mad.wide.$32 {=}, {r}, {R}, {D}",
    "mul.wide.$32 {1d}, {r}, {R}; {add|add|sub}.s64 {=}, {D}, {1d}",
    "cvt.$64.$32 {1d}, {r}; {add|sub|mul.lo}.s64 {=}, {1d}, {D}",
    "cvt.$64.$32 {1d}, {r}; shl.b64 {2d}, {1d}, {0..34}; add.s64 {=}, {2d}, {D}",
    "cvt.s64.{u|s}32 {1d}, {r}; cvt.s64.{u|s}32 {2d}, {r}; \
     {mul.lo.s|mul.hi.s|add.s|div.u|min.s}64 {=}, {1d}, {3|-7|0x100000001}",
    "cvt.s64.{u|s}32 {1d}, {r}; cvt.s64.{u|s}32 {2d}, {r}; {mul.lo|add|sub|max}.$64 {=}, {1d}, {2d}",
    "cvt.u64.u32 {1d}, {r}; shl.b64 {2d}, {d}, 32; or.b64 {=}, {1d}, {2d}",
    "add.s32 {1r}, {r}, {#r}; mul.wide.$32 {2d}, {1r}, {4|8|12}; add.s64 {=}, {d}, {2d}",
    "mov.b64 {=}, <{r}, {r}>",
    "mov.b32 {1r}, {R}; mov.b64 {=}, <{1r}, {1r}>",
    "mov.b64 <{1r}, {2r}>, {d}; add.cc.u32 {3r}, {1r}, {R}; addc.u32 {4r}, {2r}, {R}; \
     mov.b64 {=}, <{3r}, {4r}>",
    "mov.b64 {=}, <{h}, {h}, {h}, {h}>",
    "mov.b64 <{1r}, {2r}>, {d}; mov.b64 {=}, <{2r}, {1r}>",
];

const HALF: Table = &[
    "mov.b32 <{1h}, {2h}>, {r}; {add.s|xor.b|max.s|min.u}16 {=}, {1h}, {2h}",
    "mov.b32 <_, {=}>, {r}",
    "cvt.sat.{u|s}16.{u|s}32 {=}, {r}",
];

const PREDICATE: Table = &[
    "setp.{eq|ne|lt|le|gt|ge}.$32 {=}, {R}, {r}",
    "setp.{eq|ne|lt|le|gt|ge}.$32 {=}, {r}, {R}",
    "setp.{eq|ne|lt|le|gt|ge}.$64 {=}, {d}, {D}",
    "setp.{eq|ne|lt|le|gt|ge}.$16 {=}, {h}, {H}",
    "setp.{lt|ge}.{and|or|xor}.$32 {=}, {r}, {R}, {!}{p}",
    "setp.{ne|le|gt}.{and|or|xor}.$64 {=}, {d}, {D}, {!}{p}",
    "setp.{lt|ge}.{and|or|xor}.$32 {1p}|{2p}, {r}, {R}, {!}{p}; {and|or|xor}.pred {=}, {2p}, {p}",
    "setp.{lt|gt}.$32 {1p}, {r}, {R}; setp.{le|ne}.$32 {2p}, {r}, {R}; \
     {and|or|xor}.pred {=}, {1p}, {2p}",
    "and.b32 {1r}, {r}, {1|2|3|4|16|0x80000000}; setp.{eq|ne}.s32 {=}, {1r}, {0|0|1}",
    "and.b32 {1r}, {r}, {#r}; setp.{eq|ne|lt|gt}.$32 {=}, {1r}, {0|1|255}",
    "and.b64 {1d}, {d}, {#d}; setp.{eq|ne|lt|gt}.$64 {=}, {1d}, {0|1|0x100000000}",
    "cvt.$64.$32 {1d}, {r}; setp.{eq|lt|ge}.{u|s}64 {=}, {1d}, {D}",
    "selp.u32 {1r}, {1|0|-1}, {0|1}, {p}; setp.{eq|ne|gt|lt}.$32 {=}, {1r}, {0|1}",
    "{sub.s|xor.b}32 {1r}, {r}, {R}; setp.{eq|ne|lt|gt}.$32 {=}, {1r}, 0",
    "{and|or|xor}.pred {=}, {p}, {P}",
    "not.pred {1p}, {p}; {and|or|xor}.pred {2p}, {1p}, {p}; {and|or|xor}.pred {=}, {2p}, {p}",
    "{not|mov}.pred {=}, {p}",
    "mov.pred {=}, {P}",
];

const PREDICATE_FROM_FLOAT: Table = &[
    "setp.{eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan}{||.ftz}.f32 {=}, {f}, {F}",
    "setp.{eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan}.f64 {=}, {g}, {G}",
    "setp.{lt|geu}.{and|or|xor}.f32 {=}, {F}, {f}, {!}{p}",
    "setp.{lt|ne|gtu}.f32 {1p}, {f}, {F}; not.pred {=}, {1p}",
    "setp.{lt|ge|neu}.f16 {=}, {h}, {h}",
    "testp.{finite|infinite|number|notanumber|subnormal}.f32 {=}, {f}",
    "testp.{finite|infinite|number|notanumber|subnormal}.f64 {=}, {g}",
];

const INTEGER_FROM_FLOAT: Table = &[
    "cvt.{rni|rzi|rmi|rpi}.$~.f32 {=}, {f}",
    "cvt.{rni|rzi|rmi|rpi}.$~.f64 {=}, {g}",
    "{neg|abs|mov}.f32 {1f}, {f}; cvt.{rni|rzi|rmi|rpi}{||.ftz}.f32.f32 {2f}, {1f}; \
     cvt.{rni|rzi|rmi|rpi}{||.ftz}.$~.f32 {=}, {2f}",
    "slct.b~.f32 {=}, {X}, {X}, {f}",
];

const FLOAT: Table = &[
    "mov.f~ {=}, {X}",
    "{add|sub|mul}.rn.f~ {=}, {X}, {x}",
    "{add|sub|mul}.{rn|rz|rm|rp}.f~ {=}, {x}, {X}",
    "fma.{rn|rn|rn|rz|rm|rp}.f~ {=}, {x}, {X}, {X}",
    "{neg|abs}.f~ {=}, {x}",
    "{neg|abs}.f~ {1x}, {x}; {add.rn|sub.rn|mul.rn|min|max}.f~ {=}, {1x}, {X}",
    "abs.f~ {1x}, {x}; neg.f~ {2x}, {1x}; neg.f~ {3x}, {x}; fma.rn.f~ {=}, {X}, {2x}, {3x}",
    "mul.rn.f~ {1x}, {x}, {X}; add.rn.f~ {=}, {1x}, {X}",
    // These products are exact, so contraction cannot show.
    "cvt.rn.f~.s8 {1x}, {r}; cvt.rn.f~.u8 {2x}, {r}; mul.f~ {3x}, {1x}, {2x}; \
     {add|sub}.f~ {=}, {3x}, {X}",
    "cvt.rn.f~.s16 {1x}, {h}; mul.f~ {2x}, {1x}, {3.0|-0.25}; {neg|mov|abs}.f~ {3x}, {2x}; \
     {add|sub}.f~ {4x}, {X}, {3x}; add.f~ {=}, {4x}, {2x}",
    "{min|max}.f~ {=}, {x}, {X}",
    "selp.f~ {=}, {X}, {X}, {p}",
    "cvt.{rn|rz|rm|rp}.f~.{u|s}{16|32} {=}, {r}",
    "cvt.{rn|rz|rm|rp}.f~.{u|s}64 {=}, {d}",
    "cvt.{rni|rzi|rmi|rpi}.f~.f~ {=}, {x}",
    // The sign of a NaN is open, so the sign comes from an integer.
    "cvt.rn.f~.s32 {1x}, {r}; copysign.f~ {=}, {1x}, {x}",
];

const F32: Table = &[
    "{add|mul}.{rn|rm}{||.ftz}.f32 {1f}, {f}, {F}; cvt{||.ftz}.sat.f32.f32 {=}, {1f}",
    "fma.{rn|rz}{||.ftz}.f32 {1f}, {f}, {F}, {F}; cvt{||.ftz}.sat.f32.f32 {=}, {1f}",
    "mov.b32 {=}, {r}",
    "{add|sub|mul}.rn{.ftz|.sat|.ftz.sat}.f32 {=}, {f}, {F}",
    "fma.rn{.ftz|.sat}.f32 {=}, {f}, {F}, {F}",
    "{min|max}{.ftz|.NaN}.f32 {=}, {f}, {F}",
    "cvt.sat.f32.f32 {=}, {f}",
    "cvt.{rn|rz|rm|rp}.f32.f64 {=}, {g}",
    "div.{rn|rn|rz}.f32 {=}, {F}, {F}",
    "{sqrt|rcp}.rn.f32 {=}, {f}",
    "set.{lt|geu}.f32.f32 {=}, {f}, {F}",
    "cvt.{rn|rz}.f16.f32 {1h}, {f}; {add.rn|sub.rn|mul.rn|min|max}.f16 {2h}, {1h}, {h}; \
     cvt.f32.f16 {=}, {2h}",
    "neg.f16 {1h}, {h}; fma.rn{||.sat|.relu}.f16 {2h}, {1h}, {h}, {h}; cvt.f32.f16 {=}, {2h}",
    "cvt.rn.f16x2.f32 {1r}, {f}, {f}; fma.rn.f16x2 {2r}, {1r}, {r}, {r}; \
     mov.b32 <{3h}, {4h}>, {2r}; cvt.f32.f16 {5f}, {3h}; cvt.f32.f16 {6f}, {4h}; \
     add.rn.f32 {=}, {5f}, {6f}",
    "cvt.rn.bf16.f32 {1h}, {f}; fma.rn.bf16 {2h}, {1h}, {h}, {h}; cvt.f32.bf16 {=}, {2h}",
];

const F64: Table = &[
    "mov.b64 {=}, {d}",
    "cvt.f64.f32 {=}, {f}",
    "cvt.f64.f16 {=}, {h}",
    "div.rn.f64 {=}, {G}, {G}",
    "{sqrt|rcp}.rn.f64 {=}, {g}",
];
