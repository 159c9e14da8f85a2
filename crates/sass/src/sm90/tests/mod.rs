//! Tests of the table that need no outside tool. Those against NVIDIA's tools are in [`oracle`].

mod oracle;
mod samples;

use super::decode::decode_as;
use super::table::all_forms;
use super::{Decoded, accepts, can_reuse, decode, dst_width, encode, parse, print, src_width};
use crate::mods::{Compare, Extended, Ftz, Lut, Order, Round, Scope, Signed, Width};
use crate::{
    Chip, Control, DecodeError, Instruction, Mods, Opcode, Operand, OperandKind, ParseError,
};
use samples::instances;

const R: fn(u8) -> Operand = Operand::reg;

/// Instances of each chip's forms: `count` of Hopper's, and fewer of the others', which share most.
fn on_every_chip(count: usize) -> impl Iterator<Item = (Chip, Instruction, u128)> {
    Chip::ALL.into_iter().flat_map(move |chip| {
        let count = if chip == Chip::Sm90 { count } else { count.div_ceil(5) };
        instances(chip, count)
            .into_iter()
            .map(move |(_, instruction, word)| (chip, instruction, word))
    })
}

fn refusal(opcode: Opcode, mods: Mods, dsts: &[Operand], srcs: &[Operand]) -> String {
    encode(&Instruction::new(opcode, mods, dsts, srcs)).unwrap_err().to_string()
}

/// Words that ptxas made, one for each mnemonic and layout, with nvdisasm's text at address 0.
#[test]
fn recorded_words_round_trip_and_print() {
    for line in include_str!("recorded.txt").lines() {
        let (word, text) = line.split_once(' ').unwrap();
        let word = u128::from_str_radix(word, 16).unwrap();
        let instruction = decode(word).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(encode(&instruction), Ok(word), "{text}");
        assert_eq!(print(&instruction, 0), text);
        let parsed = parse(text, 0, Control { reuse: 0, ..instruction.control }, &|_| None);
        assert!(parsed == Ok(instruction) || text.contains("NAN"), "{text}: {parsed:?}");
    }
}

#[test]
fn every_form_round_trips() {
    for (chip, instruction, word) in on_every_chip(100) {
        let mut decoded = chip.decode(word).unwrap();
        // These two scopes share a code.
        if instruction.mods.has(Order::Strong) && decoded.mods.with(Scope::Sm) == instruction.mods {
            decoded.mods = instruction.mods;
        }
        assert_eq!(decoded, instruction);
        assert_eq!(
            chip.encode(&instruction),
            Ok(word),
            "an earlier form of {chip} takes {instruction:?}"
        );
    }
}

#[test]
fn every_form_parses_from_its_exact_text() {
    for (chip, instruction, word) in on_every_chip(100) {
        let (decoded, mut text) = (Decoded::new(chip, word).unwrap(), String::new());
        decoded.write_guard(&mut text);
        decoded.write_exact(&mut text, 0x1000, None);
        let control = instruction.control.to_string().parse().unwrap();
        let parsed = chip.parse(&text, 0x1000, control, &|_| None);
        assert_eq!(parsed.map(|parsed| chip.encode(&parsed)), Ok(Ok(word)), "{chip}: {text}");
    }
}

#[test]
fn the_parser_takes_other_spellings() {
    let labels = |name: &str| (name == "top").then_some(0x40);
    for (written, printed) in [
        ("  @!P0 BRA `(top)", "@!P0 BRA 0x40"),
        ("BRX R4 `(top)", "BRX R4 -0xd0"),
        ("MOV R20,`(top)", "MOV R20, 0x40"),
        ("IADD3 R0, PT, PT, R1, -12, RZ", "IADD3 R0, R1, -0xc, RZ"),
        ("IMAD.U32 R1, RZ, RZ, 7", "IMAD.MOV.U32 R1, RZ, RZ, 0x7"),
        ("FMUL R0, R1, 0.1", "FMUL R0, R1, 0.10000000149011611938"),
        ("FMUL R0, R1, 0x40000000", "FMUL R0, R1, 2"),
        ("HADD2 R0, R1, 65504, 6e-8", "HADD2 R0, R1, 65504, 5.9604644775390625e-08"),
        ("LDS R0, [R1 + UR4 + -4]", "LDS R0, [R1+UR4+-0x4]"),
        ("LDS R0, [R1-0x4]", "LDS R0, [R1+-0x4]"),
    ] {
        let parsed = parse(written, 0x100, Control::default(), &labels);
        assert_eq!(parsed.map(|i| print(&i, 0x100)), Ok(printed.into()), "{written}");
    }
}

#[test]
fn the_parser_says_what_is_wrong_and_where() {
    for (text, message, rest) in [
        ("FROB R0", "no instruction \"FROB\"", ""),
        ("LDG.E.FOO R0, [R2]", "misplaced suffixes", ""),
        ("FADD R0, R1", "a comma and another operand", ""),
        ("FADD R0, R1, R2, R3", "the end of the instruction", ", R3"),
        ("FADD R0, P1, R2", "a register", "P1, R2"),
        ("FADD R0, R255, R2", "a register", "R255, R2"),
        ("FADD R0, R1, 1e39", "its type can hold", "1e39"),
        ("DADD R0, R2, 0.1", "low word is zero", "0.1"),
        ("DADD R0, R3, R4", "is misaligned", ""),
        ("IADD3 R0, ~R1, R2, RZ", "kind of negation", "~R1, R2, RZ"),
        ("MOV R0, 0x100000000", "a smaller integer", "0x100000000"),
        ("BRA `(nowhere)", "a label that is defined", "nowhere)"),
        ("@R0 EXIT", "a predicate", " EXIT"),
    ] {
        let error = parse(text, 0, Control::default(), &|_| None).unwrap_err();
        assert!(error.to_string().contains(message), "{text}: {error}");
        if let ParseError::Expected { column, .. } = error {
            assert_eq!(&text[column..], rest, "{text}");
        }
    }
}

#[test]
fn no_two_forms_explain_one_word() {
    for (chip, instruction, word) in on_every_chip(100) {
        let explaining = all_forms(chip).filter(|form| decode_as(chip, form, word).is_ok()).count();
        assert_eq!(explaining, 1, "{instruction:?}");
    }
}

#[test]
fn the_fields_of_a_form_share_no_bits() {
    for form in Chip::ALL.into_iter().flat_map(all_forms) {
        let (mut mods, mut word) = (0, form.bits);
        for field in form.fields {
            let bits = u128::from(field.code_mask) << field.at;
            assert_eq!((mods & field.mods_mask, word & bits), (0, 0), "{:?}", form.opcode);
            (mods, word) = (mods | field.mods_mask, word | bits);
        }
    }
}

#[test]
fn no_bit_of_a_word_is_ignored() {
    for (chip, instruction, word) in on_every_chip(3) {
        for bit in 0..128 {
            let other = chip.decode(word ^ 1 << bit);
            assert_ne!(other.as_ref(), Ok(&instruction), "bit {bit}");
        }
    }
    let nop = encode(&Instruction::new(Opcode::Nop, Mods::NONE, &[], &[])).unwrap();
    let (word, bits) = (nop | 1 << 40, 1 << 40);
    assert_eq!(decode(word), Err(DecodeError::UnexplainedBits { word, opcode: Opcode::Nop, bits }));
    assert_eq!(decode(0), Err(DecodeError::UnknownForm { word: 0 }));
}

#[test]
fn legality_covers_what_encodes() {
    for (form, instruction, _) in instances(Chip::Sm90, 50) {
        let Instruction { opcode, mods, .. } = instruction;
        for (index, (source, slot)) in instruction.srcs.iter().zip(form.srcs).enumerate() {
            let accepts = accepts(opcode, mods, index);
            let allowed = match source.kind {
                OperandKind::Imm(_) => accepts.imm,
                OperandKind::Const { .. } => accepts.constant,
                OperandKind::UReg(_) | OperandKind::UPred(_) => accepts.uniform,
                _ => true,
            };
            let marks = (accepts.neg || !source.neg) && (accepts.abs || !source.abs);
            assert!(
                allowed && marks || Some(*source) == slot.default,
                "{index} of {instruction:?}"
            );
        }
    }
}

#[test]
fn widths_follow_the_modifiers() {
    let vector = Mods::of(Width::B128);
    assert_eq!(dst_width(Opcode::Ldg, vector, 0), 4);
    assert_eq!([0, 1, 3].map(|index| src_width(Opcode::Stg, vector, index)), [2, 2, 4]);
    assert_eq!([0, 1, 2].map(|index| src_width(Opcode::ImadWide, Mods::NONE, index)), [1, 1, 2]);
    assert!(can_reuse(Opcode::Ffma, 2) && !can_reuse(Opcode::Mufu, 0));
}

#[test]
fn omitted_operands_are_neutral() {
    let text = |opcode, mods, dsts: &[_], srcs: &[_]| {
        print(&Instruction::new(opcode, mods, dsts, srcs), 0)
    };
    let (p, constant) = (Operand::pred(0), Operand::constant(0, 0x210));
    assert_eq!(
        text(Opcode::Isetp, Mods::of(Compare::Ge).with(Signed), &[p], &[R(2), constant]),
        "ISETP.GE.AND P0, PT, R2, c[0x0][0x210], PT"
    );
    assert_eq!(
        text(Opcode::Iadd3, Mods::of(Extended), &[R(0)], &[R(1), R(2).negated(), Operand::RZ, p]),
        "IADD3.X R0, R1, ~R2, RZ, P0, !PT"
    );
    assert_eq!(
        text(Opcode::Lop3, Mods::of(Lut(0xc0)), &[R(0)], &[R(1), R(2), Operand::RZ]),
        "LOP3.LUT R0, R1, R2, RZ, 0xc0, !PT"
    );
}

#[test]
fn illegal_instructions_are_refused_with_the_cause() {
    use Opcode::{Dadd, Ffma, Iadd3, Lds, Mov};
    let (none, one) = (Mods::NONE, Operand::imm(1));
    let cases = [
        (refusal(Mov, Mods::of(Ftz), &[R(0)], &[R(1)]), "Mov does not take the modifiers"),
        (refusal(Mov, none, &[R(0)], &[]), "1 destinations and 0 sources"),
        (refusal(Dadd, none, &[R(0)], &[R(3), R(4)]), "source 0 of Dadd, Reg(3), is misaligned"),
        (refusal(Dadd, none, &[R(254)], &[R(2), R(4)]), "is out of range"),
        (refusal(Dadd, none, &[R(0)], &[R(2), Operand::constant(0, 4)]), "is misaligned"),
        (refusal(Ffma, none, &[R(0)], &[R(1), one, one]), "must be a register"),
        (refusal(Ffma, none, &[R(0)], &[R(1), one.negated(), R(2)]), "cannot be negated"),
        (refusal(Iadd3, none, &[R(0)], &[R(1), R(2), one]), "source 2 of Iadd3"),
        (refusal(Iadd3, none, &[R(0)], &[R(1), R(2), R(3), Operand::pred(0)]), "has no use"),
        (refusal(Lds, none, &[R(0)], &[R(1), Operand::URZ, Operand::imm(1 << 23)]), "out of range"),
    ];
    for (message, expected) in cases {
        assert!(message.contains(expected), "{message}");
    }

    let mut nop = Instruction::new(Opcode::Nop, none, &[], &[]);
    (nop.control.keep_warp, nop.control.stall) = (true, 12);
    assert!(encode(&nop).unwrap_err().to_string().contains("stall of 1 to 11"));
}

#[test]
fn a_chip_refuses_what_it_lacks() {
    let parsed = |chip: Chip, text| chip.parse(text, 0, Control::default(), &|_| None);
    for (text, with, without) in [
        ("REDUX.SUM UR4, R2", Chip::Sm80, Chip::Sm75),
        ("FMNMX.NAN R0, R1, R2, PT", Chip::Sm80, Chip::Sm75),
        ("LDS R0, [R1.X4]", Chip::Sm89, Chip::Sm90),
        ("MOV R0, UR70", Chip::Sm100, Chip::Sm90),
        ("MOV R0, c[0x0][0x0]", Chip::Sm90, Chip::Sm100),
        ("LDG.E R0, default[UR4][R2.64]", Chip::Sm86, Chip::Sm90),
    ] {
        let instruction = parsed(with, text).unwrap();
        assert!(parsed(without, text).is_err(), "{text}");
        let word = with.encode(&instruction).unwrap();
        assert_ne!(
            without.decode(word).map(|i| without.print(&i, 0)),
            Ok(with.print(&instruction, 0))
        );
    }
}

#[test]
fn modifiers_replace_their_group_only() {
    let mods = Mods::of(Round::Rz).with(Ftz).with(Round::Rm);
    assert_eq!(mods.get::<Round>(), Round::Rm);
    assert!(mods.has(Ftz) && !mods.has(Round::Rz));
    assert_eq!(mods.without(Ftz).without(Round::Rm), Mods::NONE);
}
