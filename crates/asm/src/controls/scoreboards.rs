//! Gives each variable-latency instruction a scoreboard, and each later access its waits.
//!
//! Scoreboards are dealt in turn, but for those whose count a `DEPBAR` reads. What is pending is
//! carried along branches until it stops growing.

use std::collections::{BTreeSet, HashMap};

use sass::mods::Scope;
use sass::sm90::effects::{File, Register, Touch, is_warpgroup_product};
use sass::sm90::timing::Pipe;
use sass::sm90::{self, abi};
use sass::{Opcode, OperandKind};

use super::{Fault, Step};

/// Stands for the later accesses and changes of flow: see [`holds_back`].
const LATER_ACCESSES: usize = Register::COUNT;

/// For each register, the scoreboards of instructions that have yet to write it, and to read it.
#[derive(Clone)]
struct Pending([[u8; Register::COUNT + 1]; 2]);

const WRITES: usize = 0;
const READS: usize = 1;

fn is_variable(step: &Step) -> bool {
    step.pipe.is_variable() || step.chip.redirects(step.pipe)
}

/// Whether later accesses wait until the instruction is done, though they read no result of it.
fn must_finish(step: &Step) -> bool {
    matches!(step.instruction.opcode, Opcode::Fence | Opcode::SyncsExch | Opcode::Usetmaxreg)
}

/// Whether later accesses and changes of flow wait for the instruction's scoreboard. Past a change
/// of flow, other threads of the warp may want the uniform registers that it reads.
fn holds_back(step: &Step) -> bool {
    let reads_uniform =
        sm90::is_uniform(step.instruction.opcode) && late_reads(step).next().is_some();
    must_finish(step) || reads_uniform || step.instruction.opcode == Opcode::Membar
}

/// The registers that a variable-latency instruction reads after it has issued.
fn late_reads(step: &Step) -> impl Iterator<Item = usize> {
    use Opcode::{Suatom, Suld, Sured, Sust, Tex, Tld, Tld4, Txd, Txq};
    let opcode = step.instruction.opcode;
    let reads_uniform_late = sm90::is_uniform(opcode)
        || matches!(opcode, Tex | Tld | Tld4 | Txd | Txq | Suld | Sust | Sured | Suatom);
    let is_late = move |file| file == File::General || file == File::Uniform && reads_uniform_late;
    let late = step
        .touches
        .iter()
        .filter(move |(register, touch)| *touch == Touch::Read && is_late(register.file));
    late.map(|(register, _)| register.index())
}

fn results(step: &Step) -> impl Iterator<Item = usize> {
    step.touches
        .iter()
        .filter(|(_, touch)| *touch == Touch::Write)
        .map(|(register, _)| register.index())
}

pub fn assign(steps: &mut [Step], has_control: &[bool]) -> Result<(), Fault> {
    deal(steps, has_control)?;
    let idle = Pending([[0; Register::COUNT + 1]; 2]);
    let follows = |index: usize| index > 0 && steps[index - 1].falls_through;
    let starts = (0..steps.len()).filter(|&index| steps[index].is_target || !follows(index));
    let mut stale: BTreeSet<usize> = starts.collect();
    let mut at_start: HashMap<usize, Pending> = HashMap::new();
    let mut index = 0;
    while let Some(&start) = stale.range(index..).next().or(stale.first()) {
        stale.remove(&start);
        let mut pending = at_start.get(&start).unwrap_or(&idle).clone();
        index = start;
        loop {
            steps[index].instruction.control.wait_mask = pending.wait(&steps[index]);
            let step = &steps[index];
            pending.raise(step);
            index += 1;
            let ends = !step.falls_through || steps[index].is_target;
            for next in step.target.into_iter().chain((step.falls_through && ends).then_some(index))
            {
                if at_start.entry(next).or_insert_with(|| idle.clone()).absorb(&pending) {
                    stale.insert(next);
                }
            }
            if ends {
                break;
            }
        }
    }
    hand_back_waits(steps);
    Ok(())
}

/// A warpgroup's product may not wait, so the instruction before it does, where it can.
fn hand_back_waits(steps: &mut [Step]) {
    for index in (1..steps.len()).rev() {
        let [before, step] = &mut steps[index - 1..=index] else { continue };
        if is_warpgroup_product(step.instruction.opcode) && !step.is_target {
            let control = &mut before.instruction.control;
            let raised = [control.write_scoreboard, control.read_scoreboard].into_iter().flatten();
            let kept = raised.fold(0, |mask, board| mask | 1 << board);
            control.wait_mask |= step.instruction.control.wait_mask & !kept;
            step.instruction.control.wait_mask &= kept;
        }
    }
}

fn deal(steps: &mut [Step], has_control: &[bool]) -> Result<(), Fault> {
    let mut free: Vec<u8> = (0..abi::SCOREBOARDS).collect();
    for step in steps.iter().filter(|step| step.instruction.opcode == Opcode::Depbar) {
        free.retain(|&board| step.instruction.srcs[0].kind != OperandKind::Imm(board.into()));
    }
    let mut turns = free.iter().copied().cycle();
    for (index, step) in steps.iter_mut().enumerate().filter(|(_, step)| is_variable(step)) {
        let opcode = step.instruction.opcode;
        if !has_control[index] && matches!(opcode, Opcode::Ldgdepbar | Opcode::Utmacmdflush) {
            return Err((
                index,
                "write this instruction's control code, with the scoreboard that its DEPBAR names"
                    .into(),
            ));
        }
        let is_block_fence = opcode == Opcode::Membar
            && step.instruction.mods.has(Scope::Cta)
            && !step.chip.is_before_hopper();
        let writes = results(step).next().is_some() || must_finish(step) && !has_control[index];
        let reads = late_reads(step).next().is_some() || is_block_fence && !has_control[index];
        let control = &mut step.instruction.control;
        let board = match (control.write_scoreboard, control.read_scoreboard) {
            (None, _) if writes => &mut control.write_scoreboard,
            (None, None) if reads => &mut control.read_scoreboard,
            _ => continue,
        };
        *board = Some(turns.next().ok_or((
            index,
            "DEPBARs count on all six scoreboards, so none is left for this".into(),
        ))?);
    }
    Ok(())
}

impl Pending {
    /// Returns whether anything was added.
    fn absorb(&mut self, other: &Self) -> bool {
        let pairs = self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened());
        pairs.fold(0, |new, (ours, theirs)| new | theirs & !std::mem::replace(ours, *ours | theirs))
            != 0
    }

    fn any(&self, kind: usize) -> u8 {
        self.0[kind].iter().fold(0, |all, boards| all | boards)
    }

    /// The waits that `step` needs, which are then over.
    fn wait(&mut self, step: &Step) -> u8 {
        let mut waits = step.instruction.control.wait_mask;
        for &(register, touch) in &step.touches {
            waits |= self.0[WRITES][register.index()];
            waits |= if touch == Touch::Write { self.0[READS][register.index()] } else { 0 };
        }
        let opcode = step.instruction.opcode;
        let is_held = is_variable(step) || matches!(step.pipe, Pipe::Control | Pipe::Warpgroup);
        if is_held && opcode != Opcode::WarpgroupDepbar {
            waits |= self.0[READS][LATER_ACCESSES];
        }
        if step.leaves || opcode == Opcode::Utmacctl {
            waits |= self.any(WRITES) | self.any(READS);
        } else if matches!(opcode, Opcode::Membar | Opcode::CctlIvall) {
            waits |= self.any(WRITES);
        }
        if waits != 0 {
            self.0.as_flattened_mut().iter_mut().for_each(|boards| *boards &= !waits);
        }
        waits
    }

    fn raise(&mut self, step: &Step) {
        let control = step.instruction.control;
        if let Some(board) = control.write_scoreboard {
            results(step).for_each(|result| self.0[WRITES][result] |= 1 << board);
        }
        if let Some(board) = control.read_scoreboard.or(control.write_scoreboard) {
            let held = late_reads(step).chain(holds_back(step).then_some(LATER_ACCESSES));
            held.for_each(|source| self.0[READS][source] |= 1 << board);
        }
    }
}
