//! Random kernels whose result PTX defines completely, and the frame of each function.
//!
//! A function keeps a pool of variables that always hold a value. Statements overwrite them, and
//! fold them into a hash, which is the thread's result.

mod calls;
mod control;
mod expression;
mod listed;
mod memory;
mod program;
mod templates;
mod tensor;
mod warp;

use std::ops::Range;

use control::Region;
use expression::Class;
pub use listed::exact_forms;
use program::Cut;
pub use program::{Program, kernel_name};

/// The threads of the one block that runs a kernel.
pub const THREADS: u32 = 64;
/// The buffer holds the input, the cells of the atomics, and a result for each thread.
const INPUT_BYTES: u32 = 128;
const RESULT_OFFSET: u32 = INPUT_BYTES + 64;
pub const BUFFER_BYTES: usize = (RESULT_OFFSET + 4 * THREADS) as usize;

/// What the buffer of every kernel starts with; zeros follow.
pub fn input() -> Vec<u32> {
    let edges = [0, 1, u32::MAX, 0x8000_0000, 0x7fff_ffff, 0x3f80_0000, 0xffff, 5];
    let mixed = (1..=INPUT_BYTES / 4 - 8).map(|index| index.wrapping_mul(0x9e37_79b9));
    mixed.map(|word| word ^ word >> 15).chain(edges).collect()
}

pub fn initial_buffer() -> Vec<u8> {
    let mut bytes: Vec<u8> = input().into_iter().flat_map(u32::to_le_bytes).collect();
    bytes.resize(BUFFER_BYTES, 0);
    bytes
}

/// The kernel of a seed, for Hopper.
pub fn generate(seed: u64) -> Program {
    generate_for(seed, 90)
}

/// The kernel of a seed, with only what the chip `sm` has.
pub fn generate_for(seed: u64, sm: u32) -> Program {
    let mut rng = fastrand::Rng::with_seed(seed);
    // Each kernel leaves out some features, which lets the others meet more densely.
    let mut weight = |most| if rng.u32(0..4) == 0 { 0 } else { rng.u32(1..=most) };
    let mix = Mix {
        control: weight(12),
        listed: weight(10),
        memory: weight(10),
        warp: weight(5),
        calls: weight(2),
        tensor: weight(3),
        floats: weight(3) > 1,
        exits: weight(2) > 0,
        guard_percent: weight(30),
        depth: [5, 5, 5, 22][weight(3) as usize],
    };
    let (program, scope) = (Program::default(), Scope::default());
    let mut generator = Generator { seed, sm, rng, mix, program, scope, callees: Vec::new() };
    generator.module();
    generator.program
}

/// How often each kind of statement is drawn, against 12 for arithmetic.
struct Mix {
    control: u32,
    listed: u32,
    memory: u32,
    warp: u32,
    calls: u32,
    tensor: u32,
    floats: bool,
    exits: bool,
    guard_percent: u32,
    /// How deeply constructs may nest.
    depth: u32,
}

/// The state of the function being written.
#[derive(Default)]
struct Scope {
    /// The number of variables of each [`Class`].
    pool: [u32; Class::ALL.len()],
    /// Numbers temporaries and labels.
    names: u32,
    /// The loop counters used so far.
    counters: u32,
    statements_left: u32,
    has_private_memory: bool,
    /// Whether threads may leave from here on.
    may_exit: bool,
    /// Set while an expression may read only what is the same in all threads.
    uniform_only: bool,
}

struct Generator {
    /// Goes into the names of device functions, so that kernels can share a module.
    seed: u64,
    sm: u32,
    rng: fastrand::Rng,
    mix: Mix,
    program: Program,
    scope: Scope,
    /// The device functions written so far.
    callees: Vec<calls::Callee>,
}

/// What shows that a template needs a later chip than Turing, and which.
const LATE_WORDS: [(&str, u32); 7] = [
    ("$16x2", 90),
    (".NaN", 80),
    (".relu", 80),
    ("f16x2.f32", 80),
    ("bf16", 80),
    ("redux", 80),
    ("max}.f16", 80),
];

type Writer = fn(&mut Generator, &Region);

/// Variables that are the same in all threads of the block.
const UNIFORMS: u32 = 3;
/// Counters of loops, which expressions may read, also after the loop.
const VISIBLE_COUNTERS: u32 = 4;

impl Generator {
    fn below(&mut self, limit: u32) -> u32 {
        self.rng.u32(0..limit)
    }

    fn percent(&mut self, chance: u32) -> bool {
        self.below(100) < chance
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u32) as usize]
    }

    /// One of the templates that the chip has the instructions for.
    fn pick_template(&mut self, templates: &[&'static str]) -> &'static str {
        loop {
            let template = self.pick(templates);
            if LATE_WORDS.iter().all(|&(word, since)| since <= self.sm || !template.contains(word))
            {
                return template;
            }
        }
    }

    fn line(&mut self, text: impl Into<String>) {
        self.program.lines.push(text.into());
    }

    fn position(&self) -> usize {
        self.program.lines.len()
    }

    /// Lets the reducer replace what was written since `start`, but for the lines of `kept`.
    fn allow_cut(&mut self, start: usize, kept: Range<usize>, replacement: String) {
        self.program.cuts.push(Cut { range: start..self.position(), kept, replacement });
    }

    fn removable(&mut self, write: impl FnOnce(&mut Self)) {
        let start = self.position();
        write(self);
        self.allow_cut(start, 0..0, String::new());
    }

    fn module(&mut self) {
        for line in [".version 8.6", &format!(".target sm_{}", self.sm), ".address_size 64"] {
            self.line(line);
        }
        self.declare_memory();
        self.program.first_function = self.position();
        let callees = if self.mix.calls == 0 { 0 } else { self.below(4) };
        for _ in 0..callees {
            self.removable(Self::device_function);
        }
        self.line(".visible .entry k(.param .u64 out)");
        let size = self.pick(&[1, 2, 2, 3, 4, 6, 10, 20, 36]);
        let usual = self.pick(&[8, 20, 30, 45, 70, 120]);
        let statements = if self.percent(1) { 1000 } else { usual };
        self.function(size, statements, |g| {
            g.emit("ld.param.u64 {1d}, [out]; cvta.to.global.u64 %out, {1d}");
            g.prologue();
            while g.scope.statements_left > 0 {
                g.scope.may_exit |= g.mix.exits && g.percent(30);
                g.statement(&Region::whole_block());
            }
            g.epilogue();
            g.store_result();
        });
    }

    fn function(&mut self, size: u32, statements: u32, body: impl FnOnce(&mut Self)) {
        let floats = u32::from(self.mix.floats);
        let pool = Class::ALL.map(|class| match class {
            Class::Word => 2 + self.below(2 * size),
            Class::Double => 1 + self.below(size),
            Class::Half => 1 + self.below(size.min(4)),
            Class::Predicate => 1 + self.below(size.min(14)),
            Class::F32 | Class::F64 => floats * (1 + self.below(size.div_ceil(2))),
        });
        let has_private_memory = self.mix.memory > 0 && (statements > 10 || self.percent(40));
        self.scope =
            Scope { pool, statements_left: statements, has_private_memory, ..Scope::default() };
        self.line("{");
        let declarations = self.position();
        self.line("");
        body(self);
        self.line("}");
        let (names, counters) = (self.scope.names + 1, self.scope.counters + VISIBLE_COUNTERS);
        let classes = Class::ALL.map(|class| {
            let (ty, letter, count) = (class.ty(), class.letter(), pool[class as usize].max(1));
            format!(".reg .{ty} %{letter}<{count}>, %t{letter}<{names}>;\n")
        });
        self.program.lines[declarations] = format!(
            "{}.reg .b32 %hash, %me, %shared, %u<{UNIFORMS}>, %c<{counters}>;\n\
             .reg .b64 %out, %global, %local;\n{}",
            classes.concat(),
            listed::SCRATCH
        );
    }

    fn variables(&self) -> Vec<(Class, String)> {
        let of = |class: Class| {
            let indices = 0..self.scope.pool[class as usize];
            indices.map(move |index| (class, format!("%{}{index}", class.letter())))
        };
        Class::ALL.into_iter().flat_map(of).collect()
    }

    fn prologue(&mut self) {
        self.emit("mov.u32 %me, %tid.x; mov.u32 %hash, {0..9}");
        for index in 0..UNIFORMS {
            let source = self
                .pick(&["ld.global.u32 @, [%out+{0..31*4}]", "ld.const.u32 @, [table+{0..15*4}]"]);
            self.removable(|g| g.emit(&source.replace('@', &format!("%u{index}"))));
        }
        for index in 0..VISIBLE_COUNTERS {
            self.removable(|g| g.line(format!("mov.u32 %c{index}, 0;")));
        }
        for (class, name) in self.variables() {
            let start = self.position();
            self.emit(&class.first_value().replace("{=}", &name));
            self.allow_cut(start, 0..0, String::new());
            self.allow_cut(start, 0..0, class.set_to_constant(&name));
        }
        if self.scope.has_private_memory {
            self.initialise_private_memory();
        }
    }

    fn epilogue(&mut self) {
        // Leaving some variables out ends their lives at different places.
        let share = self.pick(&[30, 100, 100]);
        self.removable(|g| {
            for (class, name) in g.variables() {
                if g.percent(share) {
                    g.fold(class, &name);
                }
            }
        });
        if self.scope.has_private_memory {
            self.removable(Self::fold_private_memory);
        }
    }

    fn fold(&mut self, class: Class, name: &str) {
        let template = format!("{}; mad.lo.u32 %hash, %hash, 16777619, {{9r}}", class.to_word());
        self.removable(|g| g.emit(&template.replace("{=}", name)));
    }

    fn store_result(&mut self) {
        self.emit(&format!(
            "mul.wide.u32 {{1d}}, %me, 4; add.s64 {{2d}}, %out, {{1d}}; \
             st.global.u32 [{{2d}}+{RESULT_OFFSET}], %hash; {{ret|exit}}"
        ));
    }

    /// Writes the same statement twice, around another, which tests what may be reused.
    fn repetition(&mut self, region: &Region) {
        let (mut draws, left) = (self.rng.clone(), self.scope.statements_left);
        self.statement(region);
        self.statement(region);
        std::mem::swap(&mut self.rng, &mut draws);
        let left = std::mem::replace(&mut self.scope.statements_left, left);
        self.statement(region);
        (self.rng, self.scope.statements_left) = (draws, left.saturating_sub(1));
    }

    fn statement(&mut self, region: &Region) {
        self.scope.statements_left = self.scope.statements_left.saturating_sub(1);
        let Mix { control, listed, memory, warp, calls, tensor, depth, .. } = self.mix;
        let is_complete = region.is_uniform && !self.scope.may_exit;
        let can_copy = self.scope.has_private_memory && self.sm >= 80;
        let kinds: [(u32, Writer); 12] = [
            (12, Self::assignment),
            (listed, Self::listed_form),
            (if region.depth < depth { control } else { 0 }, Self::control),
            (if region.depth > 0 { control / 2 } else { 0 }, Self::leave),
            (u32::from(region.depth < depth), Self::partial_definition),
            (u32::from(self.scope.statements_left > 2), Self::repetition),
            // A barrier does not wait for a thread that sleeps.
            (u32::from(self.seed % 4 == 3), |g, _| g.emit("nanosleep.u32 {0..40}")),
            (memory, |g, _| g.access()),
            (if region.mask.is_some() { warp } else { 0 }, Self::collective),
            (if is_complete { tensor } else { 0 }, |g, _| g.matrix_operation()),
            (if can_copy { tensor / 2 } else { 0 }, Self::asynchronous_copy),
            (if self.callees.is_empty() { 0 } else { calls }, Self::call),
        ];
        let mut draw = self.below(kinds.iter().map(|kind| kind.0).sum());
        for (weight, write) in kinds {
            if draw < weight {
                return self.removable(|g| write(g, region));
            }
            draw -= weight;
        }
    }
}
