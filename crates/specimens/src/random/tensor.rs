//! Matrix instructions of a whole warp, and asynchronous copies into a thread's own shared slot.

use super::Generator;
use super::control::Region;
use super::expression::Class;

/// A product with the registers of its D, A and B. Sums of integers are exact.
const PRODUCTS: &[(&str, [usize; 3])] = &[
    ("m8n8k16.row.col.s32.{s8|u8}.{s8|u8}.s32", [2, 1, 1]),
    ("m16n8k16.row.col.s32.{s8|u8}.{s8|u8}.s32", [4, 2, 1]),
    ("m16n8k32.row.col.s32.{s8|u8}.{s8|u8}.s32", [4, 4, 2]),
    ("m16n8k32.row.col.s32.{s8|u8}.{s8|u8}.s32", [4, 4, 2]),
    ("m16n8k64.row.col.s32.{s4|u4}.{s4|u4}.s32", [4, 4, 2]),
    ("m16n8k256.row.col.s32.b1.b1.s32.{and|xor}.popc", [4, 4, 2]),
];

const TURING_PRODUCTS: &[(&str, [usize; 3])] = &[
    PRODUCTS[0],
    ("m8n8k32.row.col.s32.{s4|u4}.{s4|u4}.s32", [2, 1, 1]),
    ("m8n8k128.row.col.s32.b1.b1.s32.xor.popc", [2, 1, 1]),
];

const COPIES: &[&str] = &[
    "cp.async.ca.shared.global [%shared+{0..7*4}], [%out+{0..31*4}], 4",
    "cp.async.{ca|cg}.shared.global [%shared+{0|16}], [%out+{0..7*16}], 16, {!}{p}",
    "and.b32 {1r}, {r}, 7; cp.async.ca.shared.global [%shared+{0..3*8}], [%out+{0..15*8}], 8, {1r}",
];

fn vector(elements: &[impl AsRef<str>]) -> String {
    format!("<{}>", elements.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", "))
}

impl Generator {
    /// Distinct registers that hold values, most of them variables.
    fn fragment(&mut self, count: usize) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for _ in 0..count {
            let mut name = self.variable(Class::Word);
            if names.contains(&name) {
                name = self.temporary(Class::Word);
                self.line(Class::Word.set_to_constant(&name));
            }
            names.push(name);
        }
        names
    }

    /// For where all threads of the block come, and none has exited.
    pub(super) fn matrix_operation(&mut self) {
        let (product, [count, a, b]) =
            self.pick(if self.sm < 80 { TURING_PRODUCTS } else { PRODUCTS });
        let results = self.fragment(count);
        let (d, first) = (vector(&results), &results[0]);
        let row = "and.b32 {1r}, {r}, 0xf0; mov.u32 {2r}, board; add.u32 {3r}, {1r}, {2r}";
        let matrices = format!("sync.aligned.m8n8.x{count}{{|.trans}}.shared.b16");
        match self.below(6) {
            0 => self.emit(&format!("movmatrix.sync.aligned.m8n8.trans.b16 {first}, {{r}}")),
            1 => self.emit(&format!(
                "{row}; mad.lo.s32 {{4r}}, %me, 4, {{2r}}; st.shared.u32 [{{4r}}], {{R}}; \
                 bar.sync 0; ldmatrix.{matrices} {d}, [{{3r}}]; bar.sync 0"
            )),
            _ => {
                for _ in 0..1 + self.below(3) {
                    let [a, b] = [a, b].map(|count| vector(&vec!["{r}"; count]));
                    let c = if self.percent(60) { d.clone() } else { vector(&vec!["{R}"; count]) };
                    self.emit(&format!("mma.sync.aligned.{product} {d}, {a}, {b}, {c}"));
                }
            }
        }
        self.fold(Class::Word, first);
    }

    /// The thread touches no memory until its copy is done.
    pub(super) fn asynchronous_copy(&mut self, region: &Region) {
        if self.percent(70) {
            let copy = self.pick(COPIES);
            self.emit(&format!("{copy}; cp.async.commit_group"));
            self.removable(|g| g.assignment(region));
            return self.emit("cp.async.{wait_all|wait_group 0}");
        }
        let (gate, again) = (self.temporary(Class::Word), self.label());
        let (start, tests) = if self.sm >= 90 {
            let start = format!(
                "fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [{gate}], 16; \
                 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes \
                 [%shared+{{0|16}}], [%out+{{0..7*16}}], 16, [{gate}]"
            );
            (start, "{test|try}")
        } else {
            let arrival = self.pick(&[
                ".noinc.shared.b64 [G]",
                ".shared.b64 [G]; mbarrier.arrive.shared.b64 _, [G]",
            ]);
            let arrival = arrival.replace('G', &gate);
            (format!("{}; cp.async.mbarrier.arrive{arrival}", COPIES[0]), "test")
        };
        self.emit(&format!(
            "mov.u32 {{1r}}, gates; mad.lo.s32 {gate}, %me, 8, {{1r}}; \
             mbarrier.init.shared.b64 [{gate}], 1; {start}"
        ));
        self.removable(|g| g.assignment(region));
        self.place(&again);
        self.emit(&format!(
            "mbarrier.{tests}_wait.parity.shared.b64 {{1p}}, [{gate}], 0; @!{{1p}} bra {again}; \
             mbarrier.inval.shared.b64 [{gate}]"
        ));
    }
}
