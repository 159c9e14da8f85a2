//! Keeps the way short from a warpgroup's arrival to its last product.
//!
//! Needs laid-out code with scoreboards. An arrival moves down to its first product, and takes over
//! the waits of the instructions among its products. ptxas leaves no wait there either. Linear.

use ir::{Function, Inst};
use sass::{Control, Opcode};

pub fn delay_arrivals(function: &mut Function, mut controls: &mut [Control]) {
    for block in &mut function.blocks {
        let own;
        (own, controls) = controls.split_at_mut(block.insts.len());
        let mut end = block.insts.len();
        while let Some(start) =
            block.insts[..end].iter().rposition(|it| it.is(Opcode::WarpgroupArrive))
        {
            tighten(&mut block.insts[start..end], &mut own[start..end]);
            end = start;
        }
    }
}

/// `insts` start with the only arrival among them.
fn tighten(insts: &mut [Inst], controls: &mut [Control]) {
    let Some(first) = insts.iter().position(Inst::is_warpgroup_product) else { return };
    let own_waits = std::mem::take(&mut controls[0].wait_mask);
    insts[..first].rotate_left(1);
    controls[..first].rotate_left(1);
    // The instructions that it has passed count on those waits.
    controls[0].wait_mask |= own_waits;

    let is_in_run = |inst: &&Inst| !inst.is(Opcode::WarpgroupDepbar);
    let run = insts[first..].iter().take_while(is_in_run).count();
    let last = insts[first..first + run].iter().rposition(Inst::is_warpgroup_product).unwrap_or(0);
    let (mut raised, mut taken) = (0, 0);
    for control in &mut controls[first..=first + last] {
        taken |= control.wait_mask & !raised;
        control.wait_mask &= raised;
        let boards = [control.write_scoreboard, control.read_scoreboard].into_iter().flatten();
        raised = boards.fold(raised, |mask, board| mask | 1 << board);
    }
    controls[first - 1].wait_mask |= taken;
}
