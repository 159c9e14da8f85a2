//! Faults planted in ptxas's tensor and asynchronous code must not go unseen.

use sass::Opcode::{self, *};
use sass::mods::Compare;
use sass::{Control, Instruction, Mods, Operand, OperandKind, sm90};
use warpsmith_testkit::{Assembler, Case, cuda_tool, shared_folder};

/// Who must see a fault.
#[derive(PartialEq)]
enum Seen {
    InEmulator,
    Statically,
}

/// Changes each instruction with this opcode in a case.
#[track_caller]
fn assert_caught(name: &str, opcode: Opcode, plant: fn(&mut Instruction), seen: Seen, words: &str) {
    let (Some(ptxas), Some(shared)) = (cuda_tool("ptxas"), shared_folder()) else { return };
    let case = Case::open(&shared.join("judge/cases").join(name)).unwrap();
    let cubin = Assembler::new(ptxas, &[]).assemble(&case.ptx(), case.arch()).unwrap();
    let mut module = cubin::read(&cubin).unwrap();
    for word in module.kernels.iter_mut().flat_map(|kernel| kernel.code.as_chunks_mut().0) {
        let mut instruction = sm90::decode(u128::from_le_bytes(*word)).unwrap();
        if instruction.opcode == opcode {
            plant(&mut instruction);
            *word = sm90::encode(&instruction).unwrap().to_le_bytes();
        }
    }
    let reason = case.run(&cubin::write(&module).unwrap(), None).unwrap_err();
    assert!(reason.contains(words), "{reason}");
    if seen == Seen::Statically {
        let reason = hazard::check_module(&module).unwrap_err().to_string();
        assert!(reason.contains(words), "{reason}");
    }
}

fn remove(instruction: &mut Instruction) {
    let Control { stall, wait_mask, .. } = instruction.control;
    let control = Control { stall, wait_mask, ..Control::default() };
    *instruction = Instruction { control, ..Instruction::new(Nop, Mods::NONE, &[], &[]) };
}

/// Lets one more group go on.
fn loosen(wait: &mut Instruction) {
    let index = usize::from(wait.opcode == Depbar);
    if let OperandKind::Imm(groups) = &mut wait.srcs[index].kind {
        *groups += 1;
    }
}

fn succeed_at_once(test: &mut Instruction) {
    let control = Control { stall: 15, wait_mask: test.control.wait_mask, ..Control::default() };
    let always = Instruction::new(Isetp, Mods::of(Compare::Eq), &test.dsts, &[Operand::RZ; 2]);
    *test = Instruction { control, ..always };
}

#[test]
fn copies_must_be_waited_for() {
    assert_caught("mma_pipelined_gemm", Depbar, loosen, Seen::InEmulator, "LDGSTS");
    assert_caught("mma_pipelined_gemm", Ldgdepbar, remove, Seen::InEmulator, "LDGSTS");
    assert_caught("bulk_copy_mbarrier", SyncsPhasechk, succeed_at_once, Seen::InEmulator, "UBLKCP");
    assert_caught("tma_transpose", SyncsPhasechk, succeed_at_once, Seen::InEmulator, "UTMALDG");
}

#[test]
fn warpgroup_products_own_their_registers() {
    let (case, wait) = ("wgmma_specialised_gemm", "with no WARPGROUP.DEPBAR");
    assert_caught("triton_flash_attention", WarpgroupDepbar, loosen, Seen::Statically, wait);
    assert_caught(case, WarpgroupArrive, remove, Seen::Statically, "with no WARPGROUP.ARRIVE");
    assert_caught(case, WarpgroupDepbar, remove, Seen::InEmulator, "HGMMA");
}

#[test]
fn tensor_cores_need_their_stalls() {
    let hurry = |mma: &mut Instruction| mma.control.stall = 1;
    assert_caught("wmma_gemm", Hmma, hurry, Seen::Statically, "are needed");
    assert_caught("mma_int8", Imma, hurry, Seen::Statically, "are needed");
}

#[test]
fn bulk_copies_read_their_uniform_registers_late() {
    let forget = |copy: &mut Instruction| copy.control.read_scoreboard = None;
    assert_caught("wgmma_specialised_gemm", Utmaldg, forget, Seen::Statically, "overwrites UR");
}

#[test]
fn barriers_and_registers_must_be_asked_for() {
    let case = "wgmma_specialised_gemm";
    assert_caught("tma_transpose", Utmaldg, remove, Seen::InEmulator, "lacks 0 arrivals and 4096");
    assert_caught("cluster_histogram", UcgabarArv, remove, Seen::InEmulator, "must alternate");
    let too_few = |request: &mut Instruction| request.srcs[0] = Operand::imm(24);
    assert_caught(case, Usetmaxreg, too_few, Seen::InEmulator, "24");
}
