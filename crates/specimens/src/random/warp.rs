//! Operations between threads, written only where all the threads that they name will come.

use super::control::Region;
use super::expression::Class;
use super::{Generator, THREADS};

/// Templates in which `M` is the mask. Lanes that have exited take no part.
const ANY_LANES: &[&str] = &[
    "vote.sync.ballot.b32 {=}, {!}{p}, M",
    "vote.sync.{all|any|uni}.pred {1p}, {!}{p}, M; selp.b32 {=}, {R}, {R}, {1p}",
    "redux.sync.{add.s|min.s|max.u|and.b|or.b|xor.b}32 {=}, {r}, M",
    "and.b32 {1r}, {r}, 3; match.any.sync.b32 {=}, {1r}, M",
    "bar.warp.sync M; add.s32 {=}, {r}, 1",
    // What comes from an absent lane is undefined, and is dropped.
    "vote.sync.ballot.b32 {1r}, 1, M; and.b32 {2r}, {r}, 31; \
     shfl.sync.idx.b32 {3r}, {r}, {2r}, 31, M; shr.u32 {4r}, {1r}, {2r}; and.b32 {5r}, {4r}, 1; \
     setp.ne.u32 {6p}, {5r}, 0; selp.b32 {=}, {3r}, {R}, {6p}",
];

const ALL_LANES: &[&str] = &[
    "shfl.sync.{bfly|down|idx}.b32 {=}, {r}, {0..31}, {31|0x101f|0x181f}, M",
    "shfl.sync.up.b32 {1r}|{2p}, {r}, {0..9}, {0|0x1000}, M; selp.b32 {=}, {1r}, {R}, {2p}",
    "shfl.sync.{bfly|down|idx}.b32 {=}, {r}, {r}, 31, M",
    "and.b32 {1r}, {r}, 32; match.all.sync.b32 {2r}|{3p}, {1r}, M; selp.b32 {=}, {2r}, {R}, {3p}",
];

/// Templates for the whole block.
const BARRIERS: &[&str] = &[
    "bar.red.popc.u32 {=}, 0, {!}{p}",
    "bar.red.{and|or}.pred {1p}, 0, {!}{p}; selp.b32 {=}, {R}, {R}, {1p}",
];

impl Generator {
    pub(super) fn collective(&mut self, region: &Region) {
        let Some(mask) = &region.mask else { return };
        let is_complete = region.is_uniform && !self.scope.may_exit;
        let result = self.variable(Class::Word);
        let template = match self.below(8) {
            0 | 1 if is_complete => self.exchange(),
            2 if is_complete => self.pick(BARRIERS).to_owned(),
            0 if region.is_uniform => "{bar|barrier}.sync 0; add.s32 {=}, {r}, 1".to_owned(),
            3..=5 if is_complete => self.pick(ALL_LANES).to_owned(),
            _ => self.pick_template(ANY_LANES).to_owned(),
        };
        self.emit(&template.replace('M', mask).replace("{=}", &result));
        self.fold(Class::Word, &result);
    }

    /// Each thread posts a value in shared memory, and reads another thread's.
    fn exchange(&mut self) -> String {
        let other =
            format!("and.b32 {{3r}}, {{r}}, {}; mad.lo.s32 {{4r}}, {{3r}}, 4, {{1r}}", THREADS - 1);
        let update = self.pick(&["", "red.shared.{add.u|xor.b|max.s}32 [{4r}], {R}; bar.sync 0;"]);
        format!(
            "mov.u32 {{1r}}, board; mad.lo.s32 {{2r}}, %me, 4, {{1r}}; st.shared.u32 [{{2r}}], {{R}}; \
             {other}; {{bar|barrier}}.sync {{0|1}}; {update} ld.shared.u32 {{=}}, [{{4r}}]; bar.sync 0"
        )
    }
}
