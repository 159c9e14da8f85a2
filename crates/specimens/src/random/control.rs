//! Control flow: branches, loops, switches, jumps out of them, and arbitrary graphs.
//!
//! Every backward edge spends a counter that nothing else writes, so every kernel ends.

use std::ops::Range;

use super::Generator;
use super::expression::Class;

/// What is known of the threads that run a stretch of code.
#[derive(Clone)]
pub(super) struct Region {
    pub depth: u32,
    /// How many loops surround it.
    loops: u32,
    /// All threads of the block that have not exited run it alike.
    pub is_uniform: bool,
    /// An operand naming the lanes of the warp that run it alike, if there is one.
    pub mask: Option<String>,
    /// Labels that it may jump to, and whether all threads must then jump together.
    targets: Vec<(String, bool)>,
    in_callee: bool,
    /// No collective can miss a thread that returns early.
    may_return: bool,
}

impl Region {
    pub fn whole_block() -> Self {
        let mask = Some("0xffffffff".to_owned());
        Self { is_uniform: true, in_callee: false, loops: 0, ..Self::callee(mask) }
    }

    pub fn callee(mask: Option<String>) -> Self {
        let targets = Vec::new();
        let may_return = mask.is_none();
        Self { depth: 0, loops: 2, is_uniform: false, mask, targets, in_callee: true, may_return }
    }

    /// Whether it is the kernel's outermost level, which no thread skips unless it has exited.
    pub fn is_outermost(&self) -> bool {
        self.depth == 0 && !self.in_callee
    }

    /// The inside of a construct whose branches are all uniform, or not.
    fn inner(&self, uniform: bool) -> Self {
        let mut inner = Self { depth: self.depth + 1, ..self.clone() };
        if !uniform {
            (inner.is_uniform, inner.mask) = (false, None);
            inner.targets.retain(|&(_, together)| !together);
        }
        inner
    }

    /// Where no collective can follow, threads may part even in a uniform construct.
    fn with_target(mut self, label: &str) -> Self {
        self.targets.push((label.to_owned(), self.mask.is_some()));
        self
    }
}

impl Generator {
    pub(super) fn label(&mut self) -> String {
        self.scope.names += 1;
        format!("L{}", self.scope.names)
    }

    pub(super) fn place(&mut self, label: &str) {
        self.line(format!("{label}:"));
    }

    fn condition(&mut self, uniform: bool) -> String {
        let depth = self.below(3);
        match uniform {
            true => self.uniformly(|g| g.value(Class::Predicate, depth)),
            false => self.value(Class::Predicate, depth),
        }
    }

    fn branch_if(&mut self, uniform: bool, label: &str) {
        self.removable(|g| {
            let (condition, negation) = (g.condition(uniform), g.pick(&["", "!"]));
            g.line(format!("@{negation}{condition} bra {label};"));
        });
    }

    /// A number from 0 to `mask`.
    fn small_number(&mut self, uniform: bool, mask: u32) -> String {
        let name = self.temporary(Class::Word);
        let template = format!("and.b32 {name}, {{r}}, {mask}");
        match uniform {
            true => self.uniformly(|g| g.emit(&template)),
            false => self.emit(&template),
        }
        name
    }

    fn body(&mut self, region: &Region) -> Range<usize> {
        let start = self.position();
        let count = self.pick(&[0, 1, 1, 1, 2, 2, 3, 4, 6]);
        for _ in 0..count.min(self.scope.statements_left) {
            self.statement(region);
        }
        start..self.position()
    }

    pub(super) fn control(&mut self, region: &Region) {
        let (start, uniform) = (self.position(), self.percent(35));
        let bodies = match self.below(if region.loops < 3 { 12 } else { 7 }) {
            0 if region.depth + 5 < self.mix.depth => self.nest(region),
            0..=3 => self.if_else(region, uniform),
            4 if region.mask.is_some() => self.masked_if_else(region),
            4 | 5 => self.skip(region, uniform),
            6 => self.switch(region, uniform),
            7..=10 => self.counted_loop(region, uniform),
            _ => self.graph(region, uniform),
        };
        for body in bodies {
            self.allow_cut(start, body, String::new());
        }
    }

    /// An `if` whose condition may short-circuit.
    fn if_else(&mut self, region: &Region, uniform: bool) -> Vec<Range<usize>> {
        let [then, otherwise, end] = [(); 3].map(|()| self.label());
        let inner = region.inner(uniform);
        for _ in 0..self.pick(&[0, 0, 0, 1, 2]) {
            let target = self.pick(&[&then, &otherwise]);
            self.branch_if(uniform, target);
        }
        self.branch_if(uniform, &otherwise);
        self.place(&then);
        let mut bodies = vec![self.body(&inner)];
        if self.percent(50) {
            self.line(format!("bra {end};"));
            self.place(&otherwise);
            bodies.push(self.body(&inner));
            self.place(&end);
        } else {
            self.place(&otherwise);
        }
        bodies
    }

    /// More levels of divergence than the machine has convergence barriers, if depth allows.
    fn nest(&mut self, region: &Region) -> Vec<Range<usize>> {
        if region.depth == self.mix.depth || self.percent(4) {
            return vec![self.body(region)];
        }
        let (end, start) = (self.label(), self.position());
        self.emit(&format!("setp.eq.u32 {{1p}}, %me, {{0..63}}; @{{1p}} bra {end}"));
        let (inner, inside) = (region.inner(false), self.position());
        let bodies = self.nest(&inner);
        self.assignment(&inner);
        let inside = inside..self.position();
        self.place(&end);
        self.allow_cut(start, inside, String::new());
        bodies
    }

    /// A value that only some threads define, and that only those use, after other code.
    pub(super) fn partial_definition(&mut self, region: &Region) {
        let (class, uniform) = (self.any_class(), self.percent(25));
        let (name, holds) = (self.temporary(class), self.temporary(Class::Predicate));
        let condition = self.condition(uniform);
        self.line(format!("mov.pred {holds}, {condition};"));
        let (guard, skip) = (format!("@{holds} "), self.label());
        if self.percent(50) {
            self.compute(class, &name, 1, &guard);
        } else {
            self.line(format!("@!{holds} bra {skip};"));
            self.compute(class, &name, 1, "");
            self.place(&skip);
        }
        self.body(&region.inner(true));
        let (variable, skip) = (self.variable(class), self.label());
        if self.percent(50) {
            self.line(format!("{guard}mov.{} {variable}, {name};", class.ty()));
            self.fold(class, &variable);
        } else {
            self.line(format!("@!{holds} bra {skip};"));
            self.fold(class, &name);
            self.body(&region.inner(uniform));
            self.place(&skip);
        }
    }

    /// A divergent `if` whose sides know their lanes, and so may hold collectives.
    fn masked_if_else(&mut self, region: &Region) -> Vec<Range<usize>> {
        let [otherwise, end] = [(); 2].map(|()| self.label());
        let (condition, outer) = (self.condition(false), region.mask.clone().unwrap_or_default());
        let sides = ["", "!"].map(|negation| {
            let mask = self.temporary(Class::Word);
            self.line(format!("vote.sync.ballot.b32 {mask}, {negation}{condition}, {outer};"));
            Region { mask: Some(mask), ..region.inner(false) }
        });
        self.line(format!("@!{condition} bra {otherwise};"));
        let first = self.body(&sides[0]);
        self.line(format!("bra {end};"));
        self.place(&otherwise);
        let second = self.body(&sides[1]);
        self.place(&end);
        vec![first, second]
    }

    /// A stretch that may be left from any depth.
    fn skip(&mut self, region: &Region, uniform: bool) -> Vec<Range<usize>> {
        let end = self.label();
        let inner = region.inner(uniform).with_target(&end);
        let bodies = vec![self.body(&inner), self.body(&inner)];
        self.place(&end);
        bodies
    }

    fn switch(&mut self, region: &Region, uniform: bool) -> Vec<Range<usize>> {
        let cases: Vec<String> = (0..2 + self.below(4)).map(|_| self.label()).collect();
        let (table, mask) = (self.label(), self.pick(&[1, 3, 7]));
        let end = &cases[cases.len() - 1];
        let names: Vec<&str> = cases.iter().map(String::as_str).collect();
        let entries: Vec<&str> = (0..=mask).map(|_| self.pick(&names)).collect();
        let index = self.small_number(uniform, mask);
        self.line(format!("{table}: .branchtargets {};", entries.join(", ")));
        self.line(format!("brx.idx {index}, {table};"));
        let inner = region.inner(uniform).with_target(end);
        let mut bodies = Vec::new();
        for case in &cases[..cases.len() - 1] {
            self.place(case);
            bodies.push(self.body(&inner));
            if self.percent(70) {
                self.removable(|g| g.line(format!("bra {end};")));
            }
        }
        self.place(end);
        bodies
    }

    fn counter(&mut self) -> String {
        let name = format!("%c{}", self.scope.counters);
        self.scope.counters += 1;
        self.line(format!("mov.u32 {name}, 0;"));
        name
    }

    fn counted_loop(&mut self, region: &Region, uniform: bool) -> Vec<Range<usize>> {
        let [head, latch, side_exit, end] = [(); 4].map(|()| self.label());
        let limit = match self.percent(30) {
            true => (1 + self.below(if region.loops == 0 { 9 } else { 3 })).to_string(),
            false => self.small_number(uniform, if region.loops == 0 { 7 } else { 3 }),
        };
        let walk = self.percent(30).then(|| self.start_walk());
        let (counter, more) = (self.counter(), self.temporary(Class::Predicate));
        let outside = region.inner(uniform);
        let mut inner = Region { loops: region.loops + 1, ..outside.clone() };
        inner = inner.with_target(&end).with_target(&latch);
        let has_side_exit = self.percent(25);
        if has_side_exit {
            inner = inner.with_target(&side_exit);
        }
        let step =
            format!("add.s32 {counter}, {counter}, 1; setp.le.s32 {more}, {counter}, {limit}");
        self.place(&head);
        if let Some(walk) = walk {
            self.removable(|g| g.emit(&walk));
        }
        let mut bodies = Vec::new();
        if self.percent(50) {
            bodies.push(self.body(&inner));
            bodies.push(self.body(&inner));
            self.place(&latch);
            self.emit(&format!("{step}; @{more} bra {head}"));
        } else {
            self.emit(&format!("{step}; @!{more} bra {end}"));
            inner = inner.with_target(&head);
            bodies.push(self.body(&inner));
            bodies.push(self.body(&inner));
            self.place(&latch);
            self.line(format!("bra {head};"));
        }
        if has_side_exit {
            self.line(format!("bra {end};"));
            self.place(&side_exit);
            self.body(&outside);
        }
        self.place(&end);
        bodies
    }

    /// Blocks with edges at random, which often make loops with several entries.
    fn graph(&mut self, region: &Region, uniform: bool) -> Vec<Range<usize>> {
        let labels: Vec<String> = (0..3 + self.below(4)).map(|_| self.label()).collect();
        let inner = Region { loops: region.loops + 1, ..region.inner(uniform) };
        let (counter, last) = (self.counter(), labels.len() - 1);
        let entry = self.below(last as u32) as usize;
        self.branch_if(uniform, &labels[entry]);
        let mut bodies = Vec::new();
        for (index, label) in labels[..last].iter().enumerate() {
            self.place(label);
            bodies.push(self.body(&inner));
            for _ in 0..1 + self.below(2) {
                let target = self.below(labels.len() as u32) as usize;
                if target > index {
                    self.branch_if(uniform, &labels[target]);
                    continue;
                }
                self.removable(|g| {
                    let condition = g.condition(uniform);
                    g.emit(&format!(
                        "add.s32 {counter}, {counter}, 1; \
                         setp.lt.and.s32 {{1p}}, {counter}, {{2..6}}, {{!}}{condition}; \
                         @{{1p}} bra {}",
                        labels[target]
                    ));
                });
            }
        }
        self.place(&labels[last]);
        bodies
    }

    /// A `break`, `continue`, `goto`, early return or early exit.
    pub(super) fn leave(&mut self, region: &Region) {
        if (self.scope.may_exit || region.may_return) && self.percent(30) {
            let stay = self.label();
            self.emit(&format!(
                "add.s32 {{1r}}, {{r}}, %me; and.b32 {{2r}}, {{1r}}, {{3|7|32|33}}; \
                 setp.ne.s32 {{3p}}, {{2r}}, 0; @{{3p}} bra {stay}"
            ));
            match self.below(3) {
                _ if region.in_callee => self.return_result(),
                0 => self.line("exit;"),
                1 => {
                    self.body(&Region { targets: Vec::new(), ..region.inner(false) });
                    self.store_result();
                }
                _ => self.store_result(),
            }
            return self.place(&stay);
        }
        if region.targets.is_empty() {
            return self.assignment(region);
        }
        let (label, together) = &region.targets[self.below(region.targets.len() as u32) as usize];
        let uniform = *together || self.percent(20);
        self.branch_if(uniform, label);
    }
}
