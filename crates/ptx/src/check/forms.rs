//! The table of legal instructions.
//!
//! A row is `modifiers => operands`, then the oldest target and ISA version (in tenths) if they
//! matter. Each modifier is a choice `a|b`, optional if it ends in `?`. Types, layouts and spaces must come in the order
//! given, and the others may come in any. `$name` stands for a list in [`expand`], and `word@80/70`
//! needs sm_80 and ISA 7.0. Each operand is a [`Role`](super::slot::Role), with the instruction's
//! first type unless a colon gives another: `1` is its second type and `double` is twice its first.
//! After a fragment, the colon names its matrix or what gives its length. `.im2col`,
//! `.multicast::cluster` and `.L2::cache_hint` each add an operand by themselves.

use crate::Opcode;
use crate::isa::Since;

pub struct Form {
    pub modifiers: &'static str,
    operands: &'static str,
    pub since: Since,
}

macro_rules! forms {
    (@since) => { Since(0, 0) };
    (@since $arch:literal $isa:literal) => { Since($arch, $isa) };
    ($($modifiers:literal => $operands:literal $(, $arch:literal, $isa:literal)?;)*) => {
        &[$(Form { modifiers: $modifiers, operands: $operands, since: forms!(@since $($arch $isa)?) }),*]
    };
}

impl Form {
    pub fn operands(&self) -> impl Iterator<Item = &'static str> {
        self.operands.split_whitespace().flat_map(|word| expand(word).split(' '))
    }
}

/// The list that `$name` stands for, or else the word itself.
pub fn expand(word: &'static str) -> &'static str {
    match word {
        "$int" => "s32|u32|s64|u64|s16|u16",
        "$anyint" => "s32|u32|s64|u64|s16|u16|s8|u8",
        "$long" => "s32|u32|s64|u64",
        "$word" => "s32|u32",
        "$unsigned" => "u32|u64|u16",
        "$bits" => "b32|b64|b16",
        "$half" => "f16@53/42|f16x2@53/42",
        "$bhalf" => "bf16@80/70|bf16x2@80/70",
        "$data" => "b32|u32|s32|f32|b64|u64|s64|f64|b16|u16|s16|b8|u8|s8|b128@70/83",
        "$round" => "rn|rz|rm|rp",
        "$iround" => "rni|rzi|rmi|rpi",
        "$order" => "eq|ne|lt|le|gt|ge",
        "$ucmp" => "eq|ne|lt|le|gt|ge|lo|ls|hi|hs",
        "$fcmp" => "eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan",
        "$bool" => "and|or|xor",
        "$scope" => "cta|gpu|sys|cluster@90/78",
        "$ascope" => "cta@60/50|gpu@60/50|sys@60/50|cluster@90/78",
        "$asem" => "relaxed@70/60|acquire@70/60|release@70/60|acq_rel@70/60",
        "$rsem" => "relaxed@70/60|release@70/60",
        "$shared" => "shared|shared::cta@30/78|shared::cluster@90/78",
        "$param" => "param|param::entry@30/83|param::func@30/83",
        "$vector" => "v2|v4|v8",
        "$l1" => {
            "L1::evict_normal@70/74|L1::evict_unchanged@70/74|L1::evict_first@70/74|L1::evict_last@70/74|L1::no_allocate@70/74"
        }
        "$l2" => "L2::evict_normal@100/88|L2::evict_first@100/88|L2::evict_last@100/88",
        "$policy" => "L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged",
        "$hint" => "L2::cache_hint@80/74",
        "$fetch" => "L2::64B@75/74|L2::128B@75/74|L2::256B@80/74",
        "$layout" => "row|col",
        "$fp8" => "e4m3|e5m2",
        "$byte" => "s8|u8",
        "$nibble" => "s4|u4",
        "$sp" => "sp|sp::ordered_metadata@80/85",
        "$wmma" => "m16n16k16|m8n32k16@70/61|m32n8k16@70/61",
        "$cta" => "shared|shared::cta@30/78",
        "$tile" => "global|shared|shared::cta@30/78",
        "$near" => "cta@80/80|cluster@90/80",
        "$tx" => "mbarrier::complete_tx::bytes",
        "$dims" => "1d|2d|3d|4d|5d",
        "$detail" => "base|level|grad",
        "$flat" => "1d|2d|3d|a1d|a2d",
        "$border" => "trap|clamp|zero",
        "$size" => "width|height|depth",
        "$mma" => "frag_d:d frag:a frag:b frag:c",
        "$wgmma" => "frag_d:d frag|desc:a s:u64",
        "$scales" => "imm:s32 imm:s32",
        "$transposes" => "imm:s32? imm:s32",
        _ => word,
    }
}

#[rustfmt::skip]
pub const fn of(opcode: Opcode) -> &'static [Form] {
    use Opcode::*;
    match opcode {
        Add | Sub => forms! {
            "$int" => "d s s";
            "$round? ftz? sat? f32" => "d s s";
            "$round? f64" => "d s s";
            "sat s32" => "d s s";
            "cc $long" => "d s s";
            "rn? ftz? sat? $half" => "d s s";
            "rn? bf16|bf16x2" => "d s s", 90, 78;
            "u16x2|s16x2" => "d s s", 90, 80;
            "$round? ftz? f32x2" => "d s s", 100, 86;
        },
        Addc | Subc => forms! {
            "cc? $long" => "d s s";
            "s16|u16" => "d s s";
        },
        Mul => forms! {
            "lo|hi $int" => "d s s";
            "wide s32|u32|s16|u16" => "d:double s s";
            "$round? ftz? sat? f32" => "d s s";
            "$round? f64" => "d s s";
            "rn? ftz? sat? $half" => "d s s";
            "rn? bf16|bf16x2" => "d s s", 90, 78;
            "$round? ftz? f32x2" => "d s s", 100, 86;
        },
        Mad => forms! {
            "lo|hi $int" => "d s s s";
            "wide s32|u32|s16|u16" => "d:double s s s:double";
            "hi sat s32" => "d s s s";
            "lo|hi cc $long" => "d s s s";
            "$round ftz? sat? f32" => "d s s s";
            "$round f64" => "d s s s";
        },
        Madc => forms! {
            "lo|hi cc? $long" => "d s s s";
            "lo|hi s16|u16" => "d s s s";
        },
        Mul24 => forms! { "lo|hi $word" => "d s s"; },
        Mad24 => forms! {
            "lo|hi $word" => "d s s s";
            "hi sat s32" => "d s s s";
        },
        Sad => forms! { "$int" => "d s s s"; },
        Div => forms! {
            "$int" => "d s s";
            "$round|approx|full ftz? f32" => "d s s";
            "$round f64" => "d s s";
        },
        Rem => forms! { "$int" => "d s s"; },
        Abs | Neg => forms! {
            "s32|s64|s16|f64|$bhalf" => "d s";
            "ftz? f32|f16@53/60|f16x2@53/60" => "d s";
        },
        Min | Max => forms! {
            "$int|f64|u16x2@90/80|s16x2@90/80" => "d s s";
            "ftz? NaN@80/70? f32" => "d s s";
            "relu s32|s16x2" => "d s s", 90, 80;
            "ftz? NaN? f16|f16x2" => "d s s", 80, 70;
            "NaN? $bhalf" => "d s s";
            "ftz? NaN? xorsign abs f32|f16|f16x2" => "d s s", 86, 72;
            "NaN? xorsign abs $bhalf" => "d s s", 86, 72;
        },
        Dp4a => forms! { "$word $word" => "d:u32 s s:1 s:u32", 61, 50; },
        Dp2a => forms! { "lo|hi $word $word" => "d:u32 s s:1 s:u32", 61, 50; },

        Popc | Clz => forms! { "b32|b64" => "d:u32 s"; },
        Bfind => forms! { "shiftamt? $long" => "d:u32 s"; },
        Fns => forms! { "b32" => "d s s:u32 s:s32", 30, 60; },
        Brev => forms! { "b32|b64" => "d s"; },
        Bfe => forms! { "$long" => "d s s:u32 s:u32"; },
        Bfi => forms! { "b32|b64" => "d s s s:u32 s:u32"; },
        Szext => forms! { "clamp|wrap $word" => "d s s:u32", 70, 76; },
        Bmsk => forms! { "clamp|wrap b32" => "d s:u32 s:u32", 70, 76; },
        Prmt => forms! { "b32 f4e|b4e|rc8|ecl|ecr|rc16?" => "d s s s"; },
        And | Or | Xor => forms! { "$bits|pred" => "d s s"; },
        Not => forms! { "$bits|pred" => "d s"; },
        Cnot => forms! { "$bits" => "d s"; },
        Lop3 => forms! {
            "b32" => "d s s s imm:b8", 50, 43;
            "and|or b32" => "pair s s s imm:b8 s:pred", 70, 82;
        },
        Shf => forms! { "l|r clamp|wrap b32" => "d s s s:u32", 32, 31; },
        Shl => forms! { "$bits" => "d s s:u32"; },
        Shr => forms! { "$int|$bits" => "d s s:u32"; },

        Fma => forms! {
            "$round ftz? sat? f32" => "d s s s";
            "$round f64" => "d s s s";
            "rn ftz? sat|relu@80/70? $half" => "d s s s";
            "$round relu? $bhalf" => "d s s s";
            "rn oob sat|relu? $half" => "d s s s", 90, 81;
            "rn oob relu? $bhalf" => "d s s s", 90, 81;
            "$round ftz? f32x2" => "d s s s", 100, 86;
        },
        Rcp => forms! {
            "$round|approx ftz? f32" => "d s";
            "$round ftz? f64" => "d s";
            "approx ftz f64" => "d s";
        },
        Sqrt => forms! {
            "$round|approx ftz? f32" => "d s";
            "$round f64" => "d s";
        },
        Rsqrt => forms! { "approx ftz? f32|f64" => "d s"; },
        Sin | Cos | Lg2 => forms! { "approx ftz? f32" => "d s"; },
        Ex2 => forms! {
            "approx ftz? f32" => "d s";
            "approx f16|f16x2" => "d s", 75, 70;
            "approx ftz bf16|bf16x2" => "d s", 90, 78;
        },
        Tanh => forms! { "approx f32|f16|f16x2|bf16@90/78|bf16x2@90/78" => "d s", 75, 70; },
        Testp => forms! { "finite|infinite|number|notanumber|normal|subnormal f32|f64" => "d:pred s"; },
        Copysign => forms! { "f32|f64" => "d s s"; },

        // With `.and`, `.or` or `.xor`, these two take a predicate as well.
        Set => forms! {
            "$order $bool? u32|s32|f32|f16@53/42|bf16@90/78 $int" => "d s:1 s:1";
            "$ucmp $bool? u32|s32|f32|f16@53/42|bf16@90/78 $unsigned" => "d s:1 s:1";
            "eq|ne $bool? u32|s32|f32|f16@53/42|bf16@90/78 $bits" => "d s:1 s:1";
            "$fcmp $bool? ftz? u32|s32|f32|f16@53/42 f32" => "d s:1 s:1";
            "$fcmp $bool? u32|s32|f32|f16@53/42 f64" => "d s:1 s:1";
            "$fcmp $bool? ftz? f16|u16|s16|u32|s32 f16" => "d s:1 s:1", 53, 42;
            "$fcmp $bool? ftz? f16x2|u32|s32 f16x2" => "d s:1 s:1", 53, 42;
            "$fcmp $bool? bf16 f16|f32|f64" => "d s:1 s:1", 90, 78;
            "$fcmp $bool? bf16|u16|s16|u32|s32 bf16" => "d s:1 s:1", 90, 78;
            "$fcmp $bool? bf16x2|u32|s32 bf16x2" => "d s:1 s:1", 90, 78;
        },
        Setp => forms! {
            "$order $bool? s32|s64|s16" => "d_|p:pred s s";
            "$ucmp $bool? $unsigned" => "d_|p:pred s s";
            "eq|ne $bool? $bits" => "d_|p:pred s s";
            "$fcmp $bool? ftz? f32" => "d_|p:pred s s";
            "$fcmp $bool? f64" => "d_|p:pred s s";
            "$fcmp $bool? ftz? f16" => "d_:pred s s", 53, 42;
            "$fcmp $bool? ftz? f16x2" => "pair:pred s s", 53, 42;
            "$fcmp $bool? bf16" => "d_:pred s s", 90, 78;
            "$fcmp $bool? bf16x2" => "pair:pred s s", 90, 78;
        },
        Selp => forms! { "$bits|$int|f32|f64" => "d s s s:pred"; },
        Slct => forms! {
            "$bits|$int|f32|f64 s32" => "d s s s:1";
            "ftz? $bits|$int|f32|f64 f32" => "d s s s:1";
        },

        Mov => forms! { "v2|v4? $bits|$int|f32|f64|pred|b128@70/83" => "mov_d mov_s"; },
        Cvt => forms! {
            "sat? $anyint $anyint" => "wide_d wide_s:1";
            "$round ftz? sat? f32 $anyint|f64" => "wide_d wide_s:1";
            "$iround ftz? sat? $anyint f32" => "wide_d wide_s:1";
            "$round sat? f64|f16 $anyint" => "wide_d wide_s:1";
            "$iround sat? $anyint f64|f16" => "wide_d wide_s:1";
            "$iround? ftz? sat? f32 f32" => "wide_d wide_s:1";
            "$iround? sat? f64 f64" => "wide_d wide_s:1";
            "$iround? sat? f16 f16" => "wide_d wide_s:1";
            "ftz? sat? f32 f16" => "wide_d wide_s:1";
            "ftz? sat? f64 f32" => "wide_d wide_s:1";
            "sat? f64 f16" => "wide_d wide_s:1";
            "$round ftz? sat? f16 f32" => "wide_d wide_s:1";
            "$round sat? f16 f64" => "wide_d wide_s:1";
            "rn|rz relu? satfinite@80/81? f16|bf16 f32" => "wide_d wide_s:1", 80, 70;
            "rn|rz relu? satfinite@80/81? f16x2|bf16x2 f32" => "wide_d s:1 s:1", 80, 70;
            "$round? ftz@90/78? f32 bf16" => "wide_d wide_s:1", 80, 71;
            "$round ftz? bf16 f32" => "wide_d wide_s:1", 90, 78;
            "$round bf16 $anyint|f64" => "wide_d wide_s:1", 90, 78;
            "$iround $anyint bf16" => "wide_d wide_s:1", 90, 78;
            "$iround? bf16 bf16" => "wide_d wide_s:1", 90, 78;
            "$round? bf16 f16" => "wide_d wide_s:1", 90, 78;
            "$round? f16 bf16" => "wide_d wide_s:1", 90, 78;
            "$round? f64 bf16" => "wide_d wide_s:1", 90, 78;
            "rna satfinite@80/81? tf32 f32" => "d s:1", 80, 70;
            "rn|rz relu? satfinite@100/86? tf32 f32" => "d s:1", 90, 78;
            "rn satfinite relu? e4m3x2|e5m2x2 f32" => "wide_d s:1 s:1", 89, 78;
            "rn satfinite relu? e4m3x2|e5m2x2 f16x2" => "wide_d s:1", 89, 78;
            "rn relu? f16x2 e4m3x2|e5m2x2" => "d wide_s:1", 89, 78;
        },
        CvtPack => forms! {
            "sat u16|s16 s32" => "d:u32 s:1 s:1", 72, 65;
            "sat u8|s8|u4@75/65|s4@75/65|u2@75/65|s2@75/65 s32 b32" => "d:u32 s:1 s:1 s:b32", 72, 65;
        },
        Cvta => forms! {
            "to global|$shared|local|const|param@70/77|param::entry@70/83 u64|u32" => "d s";
            "global|$shared|local|const|param@70/77|param::entry@70/83 u64|u32" => "d symbol";
        },
        Isspacep => forms! { "global|$shared|local|const|param@70/77|param::entry@70/83" => "d:pred s:u64"; },
        Mapa => forms! { "shared::cluster? u32|u64" => "d symbol s:u32", 90, 78; },
        Getctarank => forms! { "shared::cluster? u32|u64" => "d:u32 symbol", 90, 78; },

        Ld => forms! {
            "$data $vector? weak? $param|$shared|local|const ca|cg|cs|lu|cv?" => "wide_d mem";
            "$data $vector? weak? global? ca|cg|cs|lu|cv|$l1? $l2? $hint? $fetch?" => "wide_d mem";
            "$data $vector? global nc ca|cg|cs|$l1? $l2? $hint? $fetch?" => "wide_d mem", 32, 31;
            "$data $vector? volatile global? $fetch?" => "wide_d mem";
            "$data $vector? volatile $shared|local@30/91" => "wide_d mem";
            "$data $vector? relaxed|acquire $scope global? $l1? $l2? $hint? $fetch?" => "wide_d mem", 70, 60;
            "$data $vector? relaxed|acquire $scope $shared" => "wide_d mem", 70, 60;
            "$data mmio relaxed sys global?" => "wide_d mem", 70, 82;
        },
        Ldu => forms! { "$data v2|v4? global?" => "wide_d mem"; },
        St => forms! {
            "$data $vector? weak? param|param::func@30/83|$shared|local wb|cg|cs|wt?" => "mem wide_s";
            "$data $vector? weak? global? wb|cg|cs|wt|$l1? $l2? $hint?" => "mem wide_s";
            "$data $vector? volatile global|$shared|local@30/91?" => "mem wide_s";
            "$data $vector? relaxed|release $scope global? $l1? $l2? $hint?" => "mem wide_s", 70, 60;
            "$data $vector? relaxed|release $scope $shared" => "mem wide_s", 70, 60;
            "$data mmio relaxed sys global?" => "mem wide_s", 70, 82;
        },
        Atom => forms! {
            "$asem? $ascope? global|$shared? $hint? add u32|s32|u64|f32|f64@60/50" => "d_ mem s";
            "$asem? $ascope? global|$shared? $hint? min|max $long" => "d_ mem s";
            "$asem? $ascope? global|$shared? $hint? inc|dec u32" => "d_ mem s";
            "$asem? $ascope? global|$shared? $hint? $bool b32|b64" => "d_ mem s";
            "$asem? $ascope? global|$shared? $hint? exch b32|b64|b128@90/83" => "d_ mem s";
            "$asem? $ascope? global|$shared? cas b32|b64|b16@70/63|b128@90/83" => "d_ mem s s";
            "$asem? $ascope? global|$shared? $hint? add noftz f16@70/63|f16x2@60/62|bf16@90/78|bf16x2@90/78" => "d_ mem s";
            "$asem? $ascope? global? $hint? add v2|v4 f32" => "d_ mem s", 90, 81;
            "$asem? $ascope? global? $hint? add|min|max noftz $vector $half|$bhalf" => "d_ mem s", 90, 81;
        },
        Red => forms! {
            "$rsem? $ascope? global|$shared? $hint? add u32|s32|u64|f32|f64@60/50" => "mem s";
            "$rsem? $ascope? global|$shared? $hint? min|max $long" => "mem s";
            "$rsem? $ascope? global|$shared? $hint? inc|dec u32" => "mem s";
            "$rsem? $ascope? global|$shared? $hint? $bool b32|b64" => "mem s";
            "$rsem? $ascope? global|$shared? $hint? add noftz f16@70/63|f16x2@60/62|bf16@90/78|bf16x2@90/78" => "mem s";
            "$rsem? $ascope? global? $hint? add v2|v4 f32" => "mem s", 90, 81;
            "$rsem? $ascope? global? $hint? add|min|max noftz $vector $half|$bhalf" => "mem s", 90, 81;
        },
        Prefetch => forms! {
            "global|local? L1|L2" => "mem";
            "global? L2::evict_last|L2::evict_normal" => "mem", 80, 74;
            "const|param? tensormap" => "mem", 90, 80;
        },
        Prefetchu => forms! { "L1" => "mem"; },
        Applypriority => forms! { "global? L2::evict_normal" => "mem imm", 80, 74; },
        Discard => forms! { "global? L2" => "mem imm", 80, 74; },
        Createpolicy => forms! {
            "fractional $policy L2::evict_first|L2::evict_unchanged? b64" => "d s:f32?", 80, 74;
            "range global? $policy L2::evict_first|L2::evict_unchanged? b64" => "d mem s:u32 s:u32", 80, 74;
            "cvt L2 b64" => "d s", 80, 74;
        },
        Membar => forms! { "cta|gl|sys" => ""; },
        Fence => forms! {
            "sc|acq_rel|acquire@90/86|release@90/86? $scope" => "", 70, 60;
            "mbarrier_init release cluster" => "", 90, 80;
            "acquire sync_restrict::shared::cluster cluster" => "", 90, 86;
            "release sync_restrict::shared::cta cluster" => "", 90, 86;
        },
        FenceProxy => forms! {
            "alias" => "", 60, 75;
            "async global|shared::cta|shared::cluster?" => "", 90, 80;
            "tensormap::generic release $scope" => "", 90, 83;
            "tensormap::generic acquire $scope" => "mem imm", 90, 83;
            "async::generic acquire sync_restrict::shared::cluster cluster" => "", 90, 86;
            "async::generic release sync_restrict::shared::cta cluster" => "", 90, 86;
        },

        BarrierSync => forms! { "cta@20/78? aligned?" => "s:u32 s:u32?"; },
        BarrierArrive => forms! { "cta@20/78? aligned?" => "s:u32 s:u32"; },
        BarrierRed => forms! {
            "cta@20/78? aligned? popc u32" => "d s:u32 s:u32? s:pred";
            "cta@20/78? aligned? and|or pred" => "d s:u32 s:u32? s:pred";
        },
        BarWarpSync => forms! { "" => "s:u32", 30, 60; },
        BarrierClusterArrive => forms! { "release@90/80|relaxed@90/80? aligned?" => "", 90, 78; },
        BarrierClusterWait => forms! { "acquire@90/80? aligned?" => "", 90, 78; },
        Shfl => forms! {
            "sync up|down|bfly|idx b32" => "d|p s s s s:u32", 30, 60;
            "up|down|bfly|idx b32" => "d|p s s s", 30, 30;
        },
        Vote => forms! {
            "sync all|any|uni pred" => "d s:pred s:u32", 30, 60;
            "sync ballot b32" => "d s:pred s:u32", 30, 60;
            "all|any|uni pred" => "d s:pred";
            "ballot b32" => "d s:pred";
        },
        Match => forms! {
            "sync any b32|b64" => "d:b32 s s:u32", 70, 60;
            "sync all b32|b64" => "d_|p:b32 s s:u32", 70, 60;
        },
        Redux => forms! {
            "sync add|min|max $word" => "d s s:u32", 80, 70;
            "sync $bool b32" => "d s s:u32", 80, 70;
            "sync min|max abs? NaN? f32" => "d s s:u32", 100, 86;
        },
        Elect => forms! { "sync" => "pair s:u32", 90, 80; },
        Activemask => forms! { "b32" => "d", 30, 62; },
        Griddepcontrol => forms! { "launch_dependents|wait" => "", 90, 78; },

        // The parser reads the operands of the first three itself.
        Bra | Call | Ret => forms! { "uni?" => ""; },
        BrxIdx => forms! { "uni?" => "", 30, 60; },
        Exit | Trap | Brkpt => forms! { "" => ""; },
        Nanosleep => forms! { "u32" => "s", 70, 63; },
        Pmevent => forms! { "mask?" => "imm"; },
        Setmaxnreg => forms! { "inc|dec sync aligned u32" => "imm", 90, 80; },
        Stacksave => forms! { "u32|u64" => "d", 52, 73; },
        Stackrestore => forms! { "u32|u64" => "s", 52, 73; },
        Alloca => forms! { "u32|u64" => "d s imm:u32?", 52, 73; },

        Vadd | Vsub | Vabsdiff | Vmin | Vmax => forms! {
            "$word $word $word sat? add|min|max?" => "video_d video_s video_s s?";
        },
        Vshl | Vshr => forms! {
            "$word $word u32 sat? clamp|wrap add|min|max?" => "video_d video_s video_s s?";
        },
        Vmad => forms! { "$word $word $word po? sat? shr7|shr15?" => "d video_s video_s video_s"; },
        Vset => forms! { "$word $word $order add|min|max?" => "video_d video_s video_s s?"; },
        Vadd2 | Vsub2 | Vavrg2 | Vabsdiff2 | Vmin2 | Vmax2
        | Vadd4 | Vsub4 | Vavrg4 | Vabsdiff4 | Vmin4 | Vmax4 => forms! {
            "$word $word $word sat|add?" => "video_d video_s video_s s", 30, 30;
        },
        Vset2 | Vset4 => forms! { "$word $word $order add?" => "video_d video_s video_s s", 30, 30; },

        Mma => forms! {
            "sync aligned m8n8k4 $layout $layout f16|f32 f16 f16 f16" => "$mma", 70, 64;
            "sync aligned m8n8k4 $layout $layout f32 f16 f16 f32" => "$mma", 70, 64;
            "sync aligned row col m16n8k8|m16n8k16@80/70 f16 f16 f16 f16" => "$mma", 75, 65;
            "sync aligned row col m16n8k8|m16n8k16@80/70 f32 f16 f16 f32" => "$mma", 75, 65;
            "sync aligned row col m16n8k8|m16n8k16 f32 bf16 bf16 f32" => "$mma", 80, 70;
            "sync aligned row col m16n8k4|m16n8k8 f32 tf32 tf32 f32" => "$mma", 80, 70;
            "sync aligned row col m16n8k32|m16n8k16@89/87 f32 $fp8 $fp8 f32" => "$mma", 89, 84;
            "sync aligned row col m16n8k32|m16n8k16 f16 $fp8 $fp8 f16" => "$mma", 89, 87;
            "sync aligned row col m8n8k4|m16n8k4@90/78|m16n8k8@90/78|m16n8k16@90/78 $round? f64 f64 f64 f64" => "$mma", 80, 70;
            "sync aligned row col m8n8k16|m16n8k16@80/70|m16n8k32@80/70 satfinite? s32 $byte $byte s32" => "$mma", 75, 65;
            "sync aligned row col m8n8k32|m16n8k32@80/70|m16n8k64@80/70 satfinite? s32 $nibble $nibble s32" => "$mma", 75, 65;
            "sync aligned row col m8n8k128|m16n8k128@80/70|m16n8k256@80/70 xor|and@80/71 popc s32 b1 b1 s32" => "$mma", 75, 65;
            "$sp sync aligned row col m16n8k16|m16n8k32 f16 f16 f16 f16" => "$mma s:b32 imm:u32", 80, 71;
            "$sp sync aligned row col m16n8k16|m16n8k32 f32 f16 f16 f32" => "$mma s:b32 imm:u32", 80, 71;
            "$sp sync aligned row col m16n8k16|m16n8k32 f32 bf16 bf16 f32" => "$mma s:b32 imm:u32", 80, 71;
            "$sp sync aligned row col m16n8k8|m16n8k16 f32 tf32 tf32 f32" => "$mma s:b32 imm:u32", 80, 71;
            "$sp sync aligned row col m16n8k64 f32 $fp8 $fp8 f32" => "$mma s:b32 imm:u32", 89, 84;
            "$sp sync aligned row col m16n8k32|m16n8k64 satfinite? s32 $byte $byte s32" => "$mma s:b32 imm:u32", 80, 71;
            "$sp sync aligned row col m16n8k64|m16n8k128 satfinite? s32 $nibble $nibble s32" => "$mma s:b32 imm:u32", 80, 71;
        },
        WmmaLoad => forms! {
            "a|b sync aligned? $layout $wmma $tile? f16|s8@72/63|u8@72/63|bf16@80/70" => "frag_d mem s:u32?", 70, 60;
            "c sync aligned? $layout $wmma $tile? f16|f32|s32@72/63" => "frag_d mem s:u32?", 70, 60;
            "a|b sync aligned? $layout m16n16k8 $tile? tf32" => "frag_d mem s:u32?", 80, 70;
            "c sync aligned? $layout m16n16k8 $tile? f32" => "frag_d mem s:u32?", 80, 70;
            "a|b|c sync aligned? $layout m8n8k4 $tile? f64" => "frag_d mem s:u32?", 80, 70;
            "a sync aligned? row m8n8k32 $tile? $nibble" => "frag_d mem s:u32?", 75, 63;
            "b sync aligned? col m8n8k32 $tile? $nibble" => "frag_d mem s:u32?", 75, 63;
            "a sync aligned? row m8n8k128 $tile? b1" => "frag_d mem s:u32?", 75, 63;
            "b sync aligned? col m8n8k128 $tile? b1" => "frag_d mem s:u32?", 75, 63;
            "c sync aligned? $layout m8n8k32|m8n8k128 $tile? s32" => "frag_d mem s:u32?", 75, 63;
        },
        WmmaStore => forms! {
            "d sync aligned? $layout $wmma $tile? f16|f32|s32@72/63" => "mem frag s:u32?", 70, 60;
            "d sync aligned? $layout m16n16k8 $tile? f32" => "mem frag s:u32?", 80, 70;
            "d sync aligned? $layout m8n8k4 $tile? f64" => "mem frag s:u32?", 80, 70;
            "d sync aligned? $layout m8n8k32|m8n8k128 $tile? s32" => "mem frag s:u32?", 75, 63;
        },
        WmmaMma => forms! {
            "sync aligned? $layout $layout $wmma f16|f32 f16|f32" => "$mma", 70, 60;
            "sync aligned? $layout $layout $wmma satfinite? s32 s8 s8 s32" => "$mma", 72, 63;
            "sync aligned? $layout $layout $wmma satfinite? s32 u8 u8 s32" => "$mma", 72, 63;
            "sync aligned? $layout $layout $wmma f32 bf16 bf16 f32" => "$mma", 80, 70;
            "sync aligned? $layout $layout m16n16k8 f32 tf32 tf32 f32" => "$mma", 80, 70;
            "sync aligned? $layout $layout m8n8k4 $round? f64 f64 f64 f64" => "$mma", 80, 70;
            "sync aligned? row col m8n8k32 satfinite? s32 s4 s4 s32" => "$mma", 75, 63;
            "sync aligned? row col m8n8k32 satfinite? s32 u4 u4 s32" => "$mma", 75, 63;
            "sync aligned? row col m8n8k128 xor|and@80/71 popc s32 b1 b1 s32" => "$mma", 75, 63;
        },
        WgmmaMma => forms! {
            "sync aligned? m64nNk16 f16|f32 f16 f16" => "$wgmma s:pred $scales $transposes", 90, 80;
            "sync aligned? m64nNk16 f32 bf16 bf16" => "$wgmma s:pred $scales $transposes", 90, 80;
            "sync aligned? m64nNk8 f32 tf32 tf32" => "$wgmma s:pred $scales", 90, 80;
            "sync aligned? m64nNk32 f16|f32 $fp8 $fp8" => "$wgmma s:pred $scales", 90, 80;
            "sync aligned? m64nNk32 satfinite? s32 $byte $byte" => "$wgmma s:pred", 90, 80;
            "sync aligned? m64nNk256 and popc s32 b1 b1" => "$wgmma s:pred", 90, 80;
            "sp sync aligned? m64nNk32 f16|f32 f16 f16" => "$wgmma s:b32 imm:u32 s:pred $scales $transposes", 90, 82;
            "sp sync aligned? m64nNk32 f32 bf16 bf16" => "$wgmma s:b32 imm:u32 s:pred $scales $transposes", 90, 82;
            "sp sync aligned? m64nNk16 f32 tf32 tf32" => "$wgmma s:b32 imm:u32 s:pred $scales", 90, 82;
            "sp sync aligned? m64nNk64 f16|f32 $fp8 $fp8" => "$wgmma s:b32 imm:u32 s:pred $scales", 90, 82;
            "sp sync aligned? m64nNk64 satfinite? s32 $byte $byte" => "$wgmma s:b32 imm:u32 s:pred", 90, 82;
        },
        WgmmaFence | WgmmaCommitGroup => forms! { "sync aligned?" => "", 90, 80; },
        WgmmaWaitGroup => forms! { "sync aligned?" => "imm:s32", 90, 80; },
        Ldmatrix => forms! { "sync aligned m8n8 x1|x2|x4 trans? $cta? b16" => "frag_d:matrices mem", 75, 65; },
        Stmatrix => forms! { "sync aligned m8n8 x1|x2|x4 trans? $cta? b16" => "mem frag:matrices", 90, 78; },
        Movmatrix => forms! { "sync aligned m8n8 trans b16" => "d:b32 s:b32", 75, 78; },

        CpAsync => forms! { "ca|cg $cta global $hint? $fetch?" => "mem from imm s|p:u32?", 80, 70; },
        CpAsyncCommitGroup | CpAsyncWaitAll => forms! { "" => "", 80, 70; },
        CpAsyncWaitGroup => forms! { "" => "imm:s32", 80, 70; },
        CpAsyncMbarrierArrive => forms! { "noinc? $cta? b64" => "mem", 80, 70; },
        CpAsyncBulk => forms! {
            "shared::cluster global $tx multicast::cluster? $hint?" => "mem from s:u32 mem", 90, 80;
            "shared::cta global $tx $hint?" => "mem from s:u32 mem", 90, 86;
            "shared::cluster shared::cta $tx" => "mem from s:u32 mem", 90, 80;
            "global shared::cta bulk_group $hint?" => "mem from s:u32", 90, 80;
        },
        CpReduceAsyncBulk => forms! {
            "shared::cluster shared::cta $tx add u32|s32|u64" => "mem from s:u32 mem", 90, 80;
            "shared::cluster shared::cta $tx min|max $word" => "mem from s:u32 mem", 90, 80;
            "shared::cluster shared::cta $tx inc|dec u32" => "mem from s:u32 mem", 90, 80;
            "shared::cluster shared::cta $tx $bool b32" => "mem from s:u32 mem", 90, 80;
            "global shared::cta bulk_group $hint? add u32|s32|u64|f32|f64" => "mem from s:u32", 90, 80;
            "global shared::cta bulk_group $hint? add noftz f16|bf16" => "mem from s:u32", 90, 80;
            "global shared::cta bulk_group $hint? min|max $long|f16|bf16" => "mem from s:u32", 90, 80;
            "global shared::cta bulk_group $hint? inc|dec u32" => "mem from s:u32", 90, 80;
            "global shared::cta bulk_group $hint? $bool b32|b64" => "mem from s:u32", 90, 80;
        },
        CpAsyncBulkPrefetch => forms! { "L2 global $hint?" => "mem s:u32", 90, 80; },
        CpAsyncBulkTensor => forms! {
            "$dims shared::cluster global tile|im2col? $tx multicast::cluster? $hint?" => "mem tensor mem", 90, 80;
            "$dims shared::cta global tile|im2col? $tx $hint?" => "mem tensor mem", 90, 86;
            "$dims global shared::cta tile|im2col_no_offs? bulk_group $hint?" => "tensor from", 90, 80;
        },
        CpReduceAsyncBulkTensor => forms! {
            "$dims global shared::cta $bool|add|min|max|inc|dec tile|im2col_no_offs? bulk_group $hint?" => "tensor from", 90, 80;
        },
        CpAsyncBulkPrefetchTensor => forms! { "$dims L2 global tile|im2col? $hint?" => "tensor", 90, 80; },
        CpAsyncBulkCommitGroup => forms! { "" => "", 90, 80; },
        CpAsyncBulkWaitGroup => forms! { "read?" => "imm:s32", 90, 80; },
        StAsync => forms! {
            "weak|cluster@90/87? $shared? $tx v2|v4? b32|b64|$long|f32|f64" => "mem s mem", 90, 81;
        },
        RedAsync => forms! {
            "relaxed cluster shared::cluster? $tx add $long" => "mem s mem", 90, 81;
            "relaxed cluster shared::cluster? $tx min|max $word" => "mem s mem", 90, 81;
            "relaxed cluster shared::cluster? $tx inc|dec u32" => "mem s mem", 90, 81;
            "relaxed cluster shared::cluster? $tx $bool b32" => "mem s mem", 90, 81;
        },

        MbarrierInit => forms! { "$cta? b64" => "mem s:u32", 80, 70; },
        MbarrierInval => forms! { "$cta? b64" => "mem", 80, 70; },
        MbarrierExpectTx | MbarrierCompleteTx => forms! {
            "relaxed? cta|cluster? $shared? b64" => "mem s:u32", 90, 80;
        },
        MbarrierArrive | MbarrierArriveDrop => forms! {
            "release@80/80|relaxed@90/86? $near? $shared? b64" => "d_:u64 mem s:u32?", 80, 70;
            "expect_tx release|relaxed@90/86? $near? $shared? b64" => "d_:u64 mem s:u32", 90, 80;
            "noComplete release@80/80? cta@80/80? $cta? b64" => "d_:u64 mem s:u32", 80, 70;
        },
        MbarrierTestWait => forms! {
            "acquire@80/80|relaxed@90/86? $near? $cta? b64" => "d:pred mem s:u64", 80, 70;
            "parity acquire@80/80|relaxed@90/86? $near? $cta? b64" => "d:pred mem s:u32", 80, 71;
        },
        MbarrierTryWait => forms! {
            "acquire@90/80|relaxed@90/86? $near? $cta? b64" => "d:pred mem s:u64 s:u32?", 90, 78;
            "parity acquire@90/80|relaxed@90/86? $near? $cta? b64" => "d:pred mem s:u32 s:u32?", 90, 78;
        },
        MbarrierPendingCount => forms! { "b64" => "d:u32 s:u64", 80, 70; },

        TensormapReplace => forms! {
            "tile global_address global|shared::cta? b1024 b64" => "mem s", 90, 83;
            "tile rank global|shared::cta? b1024 b32" => "mem s", 90, 83;
            "tile global_stride global|shared::cta? b1024 b64" => "mem imm:u32 s", 90, 83;
            "tile box_dim|global_dim|element_stride global|shared::cta? b1024 b32" => "mem imm:u32 s", 90, 83;
            "tile elemtype|interleave_layout|swizzle_mode|fill_mode global|shared::cta? b1024 b32" => "mem imm", 90, 83;
        },
        TensormapCpFenceproxy => forms! {
            "global shared::cta tensormap::generic release $scope sync aligned" => "mem from imm", 90, 83;
        },
        MultimemLdReduce => forms! {
            "weak|relaxed|acquire? $scope? global? add u32|s32|u64|f64" => "d mem", 90, 81;
            "weak|relaxed|acquire? $scope? global? min|max $long" => "d mem", 90, 81;
            "weak|relaxed|acquire? $scope? global? $bool b32|b64" => "d mem", 90, 81;
            "weak|relaxed|acquire? $scope? global? add v2|v4? f32" => "d mem", 90, 81;
            "weak|relaxed|acquire? $scope? global? add|min|max acc::f32@90/82? $vector f16|bf16" => "d mem", 90, 81;
            "weak|relaxed|acquire? $scope? global? add|min|max acc::f32@90/82? v2|v4? f16x2|bf16x2" => "d mem", 90, 81;
        },
        MultimemSt => forms! {
            "weak|relaxed|release? $scope? global? b32|b64|$long|f64" => "mem s", 90, 81;
            "weak|relaxed|release? $scope? global? v2|v4? f32|f16x2|bf16x2" => "mem s", 90, 81;
            "weak|relaxed|release? $scope? global? $vector f16|bf16" => "mem s", 90, 81;
        },
        MultimemRed => forms! {
            "relaxed|release? $scope? global? add u32|s32|u64|f64" => "mem s", 90, 81;
            "relaxed|release? $scope? global? min|max $long" => "mem s", 90, 81;
            "relaxed|release? $scope? global? $bool b32|b64" => "mem s", 90, 81;
            "relaxed|release? $scope? global? add v2|v4? f32|f16x2|bf16x2" => "mem s", 90, 81;
            "relaxed|release? $scope? global? add|min|max $vector $half|$bhalf" => "mem s", 90, 81;
        },

        // `textures.rs` checks the operands of those that take a handle.
        Tex => forms! {
            "$detail? $flat v4 $word|f32|f16@53/42 s32|f32" => "";
            "$detail? cube|acube v4 $word|f32|f16@53/42 f32" => "";
            "base? 2dms|a2dms v4 $word|f32|f16@53/42 s32" => "";
            "$detail? $flat v2 f16x2 s32|f32" => "", 53, 42;
            "$detail? cube|acube v2 f16x2 f32" => "", 53, 42;
            "base? 2dms|a2dms v2 f16x2 s32" => "", 53, 42;
        },
        Tld4 => forms! { "r|g|b|a 2d|a2d|cube|acube v4 $word|f32 f32" => ""; },
        Txq => forms! {
            "level? $size b32" => "";
            "channel_data_type|channel_order|normalized_coords|array_size|num_mipmap_levels|num_samples b32" => "";
            "force_unnormalized_coords|filter_mode|addr_mode_0|addr_mode_1|addr_mode_2 b32" => "";
        },
        Suq => forms! { "$size|channel_data_type|channel_order|array_size|memory_layout b32" => ""; },
        Suld => forms! { "b $flat ca|cg|cs|cv? v2|v4? $bits|b8 $border" => ""; },
        Sust => forms! {
            "b $flat wb|cg|cs|wt? v2|v4? $bits|b8 $border" => "";
            "p $flat v2|v4? b32 $border" => "";
        },
        Sured => forms! {
            "b add 1d|2d|3d $word|u64 $border" => "";
            "b min|max 1d|2d|3d $long $border" => "";
            "b and|or 1d|2d|3d b32 $border" => "";
            "p add|min|max|and|or 1d|2d|3d b32 $border" => "";
            "p min|max 1d|2d|3d b64 $border" => "";
        },
        Istypep => forms! { "texref|samplerref|surfref" => "d:pred s:u64"; },
        StBulk | Tcgen05 | Clusterlaunchcontrol => forms! { "" => "", 100, 86; },
    }
}
