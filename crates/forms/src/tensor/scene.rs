//! The kernel around a form, and running it.
//!
//! Each block copies its part of the input to shared memory and runs the form. Then it writes shared
//! memory and each thread's `%r0` to `%r3`, which start as input, behind whatever the form wrote.
//!
//! | Name | Holds |
//! |---|---|
//! | `%t`, `%first`, `%rank`, `%next` | The thread, whether it is 0, the block's rank, and the next one |
//! | `%in`, `%from`, `%out`, `%spare` | The input, the thread's own 16 bytes there, the output, scratch |
//! | `%s`, `%mine`, `%peer` | Shared memory, the thread's own 16 bytes there, the next block's |
//! | `%bar`, `%gbar`, `%peerbar` | An mbarrier with scratch behind it, its generic address, the next block's |
//! | `%map`, `$at`, `$offsets`, `$bytes` | A tensor map, coordinates and im2col offsets, the box's size |
//! | `%policy`, `%yes` | A cache policy, and a truth that no compiler knows |
//! | `$sync`, `$wait` | A barrier for the cluster, and a wait for the mbarrier's first phase |

use emu::{TensorBox, TensorElement, TensorMap};
use launch::{Launch, Machine};
use ptx::Type;

use super::TensorForm;
use super::data::Contents;
use crate::Result;

pub const HEADER: &str = ".version 8.8\n.target sm_90a\n.address_size 64
.extern .shared .align 1024 .b8 memory[];\n";

const SCRATCH_BYTES: usize = 1024;
const TENSOR_BYTES: usize = 16384;
const SHARED_BYTES: usize = 4096;
/// The lengths of the tensor and of its box beyond the first dimension, and where the box starts.
const DIMS: [u64; 4] = [5, 3, 3, 2];
const BOX: [u32; 4] = [4, 2, 2, 1];
const ROW_BYTES: u64 = 160;
const PITCH: u64 = 176;
const PIXELS: u32 = 12;

/// Gives up in the end, so that a fault cannot hang a GPU.
const WAIT: &str = "{ .reg .pred %done, %late; .reg .b32 %tries; mov.u32 %tries, 0;
    poll: add.u32 %tries, %tries, 1; setp.gt.u32 %late, %tries, 1000000; @%late trap;
    mbarrier.test_wait.parity.acquire.cluster.shared.b64 %done, [%bar], 0; @!%done bra poll; }";

/// A kernel with its launch and its inputs.
pub struct Scene {
    /// With `*` before each instruction under test.
    pub body: String,
    pub threads: usize,
    /// Whether each block has the first `shared_bytes` of the input in shared memory, and reports them.
    pub shared_bytes: usize,
    pub reports_shared: bool,
    /// What the form itself may write.
    pub output: (Contents, usize),
    input: Vec<(Contents, usize)>,
    seed: u64,
    cluster: Option<u32>,
    registers: Option<u32>,
    /// None if the kernel has no mbarrier.
    arrivals: Option<u32>,
    /// The map, and whether it is of the output.
    map: Option<(TensorMap, bool)>,
}

fn tensor_element(ty: Type) -> TensorElement {
    match ty {
        Type::U8 => TensorElement::U8,
        Type::S32 => TensorElement::S32,
        Type::U64 => TensorElement::U64,
        Type::S64 => TensorElement::S64,
        Type::F16 => TensorElement::F16,
        Type::Bf16 => TensorElement::Bf16,
        Type::F32 => TensorElement::F32,
        Type::F64 => TensorElement::F64,
        _ => TensorElement::U32,
    }
}

fn vector(numbers: impl Iterator<Item = i64>) -> String {
    format!("{{{}}}", numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(", "))
}

impl Scene {
    pub fn new(form: &TensorForm, threads: usize) -> Self {
        Self {
            body: String::new(),
            threads,
            shared_bytes: 0,
            reports_shared: false,
            output: (Contents::Elements(Type::B32), 0),
            input: Vec::new(),
            seed: u64::from(form.key()) << 8,
            cluster: form.number("cluster"),
            registers: form.number("registers"),
            arrivals: None,
            map: None,
        }
    }

    /// Adds to the input, and gives the offset.
    pub fn supply(&mut self, contents: Contents, bytes: usize) -> usize {
        self.input.push((contents, bytes));
        self.input.iter().map(|(_, bytes)| bytes).sum::<usize>() - bytes
    }

    /// For a form whose body is in the list.
    pub fn around(form: &TensorForm) -> Self {
        let mut scene = Self::new(form, form.number("threads").unwrap_or(64));
        let ty = form.option("type").into_iter().chain(form.words()).find_map(Type::from_name);
        let contents = Contents::Elements(ty.unwrap_or(Type::U32));
        scene.supply(contents, 2 * TENSOR_BYTES);
        (scene.shared_bytes, scene.reports_shared) = (SHARED_BYTES + 1024, true);
        scene.output = (contents, TENSOR_BYTES);
        scene.body = form.body().replace("; ", ";\n    ");
        if form.body().contains("bar]") || form.body().contains("%gbar") {
            scene.arrivals = Some(form.number("arrivals").unwrap_or(1));
        }
        if form.body().contains("%map") {
            scene.describe_tensor(form, tensor_element(ty.unwrap_or(Type::U32)));
        }
        scene
    }

    /// The box hangs over the tensor's edges.
    fn describe_tensor(&mut self, form: &TensorForm, element: TensorElement) {
        let rank = form.words().find_map(|word| word.strip_suffix('d')?.parse().ok());
        let (rank, size) = (rank.or(form.number("map")).unwrap_or(2), element.bytes());
        let (swizzle, step) =
            (form.number("swizzle").unwrap_or(0), form.number("step").unwrap_or(1));
        let (row, corner) = (swizzle.max(32), form.number("corner").unwrap_or(0));
        let mut steps = [1, step, 1, 1, 1][..rank].to_vec();
        let stores = form.has("bulk_group");
        let (part, rows, at) = if form.has("im2col") || form.has("im2col_no_offs") {
            let (spatial, channels) = (rank.saturating_sub(2), row / size);
            let (lower, upper) = (vec![corner; spatial], vec![corner; spatial]);
            steps[rank - 1] = 1;
            let at = [16 / size as i64].into_iter().chain(vec![1; spatial]).chain([0]).collect();
            (TensorBox::Im2col { channels, pixels: PIXELS, lower, upper }, PIXELS, at)
        } else {
            let lengths: Vec<u32> = [row / size].into_iter().chain(BOX).take(rank).collect();
            let rows = (1..rank).map(|axis| lengths[axis].div_ceil(steps[axis])).product();
            let at = vec![144 / size as i64, if stores { 2 } else { -1 }, 2, 0, 1];
            (TensorBox::Tile(lengths), rows, at)
        };
        self.body = (self.body.replace("$at", &vector(at.into_iter().take(rank))))
            .replace("$offsets", &vector([1, 0, 2].into_iter().take(rank.saturating_sub(2))))
            .replace("$bytes", &(rows * row).to_string());
        let dims = [ROW_BYTES / u64::from(size)].into_iter().chain(DIMS).take(rank).collect();
        let strides =
            (0..rank - 1).map(|axis| PITCH * DIMS[..axis].iter().product::<u64>()).collect();
        let map = TensorMap { element, address: 0, dims, strides, steps, part, swizzle };
        self.map = Some((map, stores));
    }

    fn blocks(&self) -> usize {
        self.cluster.unwrap_or(1) as usize
    }

    /// What each block writes behind the form's own output.
    fn report_bytes(&self) -> usize {
        if self.reports_shared { self.shared_bytes + 16 * self.threads } else { 0 }
    }

    /// A loop over shared memory, 16 bytes at a time, that also moves `%d0` along.
    fn sweep(&self, label: &str, statements: &str) -> String {
        let (step, end) = (16 * self.threads, self.shared_bytes);
        format!(
            "mul.lo.u32 %x, %t, 16;
    {label}: add.u32 %y, %s, %x; setp.lt.u32 %p, %x, {end};
    {statements}
    add.u32 %x, %x, {step}; add.u64 %d0, %d0, {step}; @%p bra {label};"
        )
    }

    pub fn kernel(&self, name: &str) -> String {
        let Self { threads, shared_bytes, .. } = self;
        let mut lines = vec![format!(
            ".reg .b32 %t, %x, %y, %r<4>, %w<4>, %s, %mine, %bar, %rank, %next, %peer, %peerbar;
    .reg .b64 %in, %from, %out, %spare, %map, %gbar, %policy, %d<2>;
    .reg .pred %p, %first, %yes; .reg .b16 %h;
    ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; ld.param.u64 %spare, [spare];
    mov.u32 %t, %tid.x; mov.u32 %rank, %ctaid.x; setp.eq.u32 %first, %t, 0; setp.ne.u64 %yes, %in, 0;
    mov.u32 %s, memory; mad.lo.u32 %mine, %t, 16, %s; add.u32 %bar, %s, {shared_bytes};
    mad.wide.u32 %from, %t, 16, %in; add.u64 %from, %from, 2048;"
        )];
        let mut add =
            |is_needed: bool, text: &str| lines.extend(is_needed.then(|| text.to_owned()));
        let (uses, blocks) = (|name| self.body.contains(name), self.blocks());
        add(uses("%map"), "mov.u64 %map, map; cvta.param.u64 %map, %map;");
        add(uses("%gbar"), "cvt.u64.u32 %gbar, %bar; cvta.shared.u64 %gbar, %gbar;");
        add(uses("%policy"), "createpolicy.fractional.L2::evict_first.b64 %policy;");
        add(
            self.cluster.is_some(),
            &format!(
                "add.u32 %next, %rank, 1; rem.u32 %next, %next, {blocks};
    mapa.shared::cluster.u32 %peer, %s, %next; mapa.shared::cluster.u32 %peerbar, %bar, %next;"
            ),
        );
        add(
            self.reports_shared,
            "mad.wide.u32 %d0, %rank, 512, %from; ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%d0+4096];",
        );
        let copy = "@%p ld.global.v4.b32 {%w0, %w1, %w2, %w3}, [%d0]; @%p st.shared.v4.b32 [%y], {%w0, %w1, %w2, %w3};";
        add(*shared_bytes > 0, "mad.wide.u32 %d0, %t, 16, %in; mad.wide.u32 %d0, %rank, 768, %d0;");
        add(*shared_bytes > 0, &self.sweep("fill", copy));
        let arrivals = self.arrivals.unwrap_or(0);
        add(arrivals > 0, &format!("@%first mbarrier.init.shared.b64 [%bar], {arrivals};"));
        add(arrivals > 0 || uses("bulk") || uses("wgmma"), "fence.proxy.async;");
        add(*shared_bytes > 0, "$sync");
        add(true, &self.body.replace('*', ""));
        let (first, each) = (self.output.1, self.report_bytes());
        let copy = "@%p ld.shared.v4.b32 {%w0, %w1, %w2, %w3}, [%y]; @%p st.global.v4.b32 [%d0], {%w0, %w1, %w2, %w3};";
        add(
            self.reports_shared,
            &format!(
                "$sync
    mad.wide.u32 %d0, %t, 16, %out; mad.wide.u32 %d0, %rank, {each}, %d0; add.u64 %d0, %d0, {first};
    st.global.v4.b32 [%d0+{shared_bytes}], {{%r0, %r1, %r2, %r3}};
    {}",
                self.sweep("report", copy)
            ),
        );
        let sync = match self.cluster {
            Some(_) => "barrier.cluster.arrive; barrier.cluster.wait;",
            None => "barrier.sync 0;",
        };
        let body = lines.join("\n    ").replace("$sync", sync).replace("$wait", WAIT);
        let limit = self.registers.map(|count| format!(" .maxnreg {count}")).unwrap_or_default();
        format!(
            ".visible .entry {name}(.param .u64 in, .param .u64 out, .param .u64 spare,
    .param .align 64 .b8 map[128]) .reqntid {threads}{limit}\n{{\n    {body}\n    ret;\n}}\n"
        )
    }

    /// Runs the kernel of this name, and gives the output.
    pub fn run(&self, machine: &mut dyn Machine, kernel: &str) -> Result<Vec<u8>> {
        let parts = (self.seed + 1..).zip(&self.input);
        let input = parts.flat_map(|(seed, (contents, bytes))| contents.generate(*bytes, seed));
        let size = self.output.1 + self.blocks() * self.report_bytes();
        let input = machine.allocate(&input.collect::<Vec<_>>())?;
        let output =
            machine.allocate(&self.output.0.generate(size, self.seed).collect::<Vec<_>>())?;
        let addresses = [input, output, machine.allocate(&[0; SCRATCH_BYTES])?];
        let mut args = addresses.map(|address| address.to_le_bytes().to_vec()).to_vec();
        args.push(match &self.map {
            Some((map, is_output)) => {
                let address = if *is_output { output } else { input };
                machine.tensor_map(&TensorMap { address, ..map.clone() })?
            }
            None => vec![0; TensorMap::BYTES],
        });
        machine.launch(&Launch {
            kernel,
            grid: [self.blocks() as u32, 1, 1],
            block: [self.threads as u32, 1, 1],
            cluster: self.cluster.map(|blocks| [blocks, 1, 1]),
            dynamic_shared_bytes: (self.shared_bytes + SCRATCH_BYTES) as u32,
            args: &args,
        })?;
        machine.read(output, size)
    }
}
