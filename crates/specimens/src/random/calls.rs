//! Device functions, and calls of them: direct, recursive and through pointers.

use super::Generator;
use super::control::Region;
use super::expression::Class;

/// What sets one device function apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Callee {
    /// The size of an unused first parameter, which may push the others onto the stack.
    padding: u32,
    /// Above 48, the result goes through memory.
    result_bytes: u32,
    /// It has collectives among the lanes that it is told of, and so no early return.
    syncs: bool,
}

impl Callee {
    /// Takes `{pointer, u64, u32, u16, u8, s8}`, a scalar, a mask and a depth of recursion, and
    /// returns `{u64, u32, u16}`.
    fn signature(self, name: &str) -> String {
        let Callee { padding, result_bytes, .. } = self;
        format!(
            "(.param .align 8 .b8 result[{result_bytes}]) {name}(.param .align 4 .b8 unused[{padding}], \
             .param .align 8 .b8 s[24], .param .b32 n, .param .b32 lanes, .param .b32 depth)"
        )
    }
}

impl Generator {
    fn callee_name(&self, index: usize) -> String {
        format!("f{}_{index}", self.seed)
    }

    pub(super) fn device_function(&mut self) {
        let fresh = Callee {
            padding: self.pick(&[4, 4, 12, 28, 48, 60]),
            result_bytes: self.pick(&[16, 16, 48, 56]),
            syncs: self.mix.warp > 0 && self.percent(30),
        };
        let last = self.callees.last().copied();
        let callee = last.filter(|_| self.percent(50)).unwrap_or(fresh);
        let name = self.callee_name(self.callees.len());
        self.line(format!(".func {}", callee.signature(&name)));
        let (size, statements) = (self.pick(&[1, 1, 2, 6]), 1 + self.below(10));
        self.function(size, statements, |g| {
            g.emit("ld.param.u64 %out, [s]");
            g.prologue();
            for load in [
                "ld.param.u64 %d0, [s+8]",
                "ld.param.u32 %r0, [s+16]",
                "ld.param.{u|s}16 {%h0|%r1}, [s+20]",
                "ld.param.{u|s}8 %r1, [s+{22|23}]",
                "ld.param.u32 %hash, [n]",
            ] {
                g.removable(|g| g.emit(load));
            }
            let mask = callee.syncs.then(|| g.temporary(Class::Word));
            mask.iter().for_each(|mask| g.line(format!("ld.param.u32 {mask}, [lanes];")));
            let region = Region::callee(mask);
            let mut recursion = g.percent(30).then_some(&name);
            while g.scope.statements_left > 0 {
                g.statement(&region);
                if let Some(name) = recursion.take_if(|_| g.percent(40)) {
                    g.removable(|g| g.recurse(callee, name));
                }
            }
            g.epilogue();
            g.return_result();
        });
        self.callees.push(callee);
    }

    pub(super) fn return_result(&mut self) {
        self.emit("st.param.b64 [result], {D}; st.param.b32 [result+8], %hash");
        self.emit("st.param.b16 [result+12], {H}; ret");
    }

    fn recurse(&mut self, callee: Callee, name: &str) {
        let (depth, end) = (self.temporary(Class::Word), self.label());
        self.emit(&format!(
            "ld.param.u32 {{1r}}, [depth]; sub.s32 {depth}, {{1r}}, 1; \
             setp.lt.or.s32 {{2p}}, {depth}, 0, {{p}}; @{{2p}} bra {end}"
        ));
        self.pass_and_call(callee, name, "", None, &depth);
        self.place(&end);
    }

    pub(super) fn call(&mut self, region: &Region) {
        let [index, other] = [(); 2].map(|()| self.below(self.callees.len() as u32) as usize);
        let (callee, mut target) = (self.callees[index], self.callee_name(index));
        let mut candidates = String::new();
        if self.percent(30) {
            let is_alike = self.callees[other] == callee && !callee.syncs;
            let other = self.callee_name(if is_alike { other } else { index });
            let (pointer, label) = (self.temporary(Class::Double), self.label());
            self.emit(&format!(
                "mov.u64 {{1d}}, {target}; mov.u64 {{2d}}, {other}; selp.b64 {pointer}, {{1d}}, {{2d}}, {{p}}"
            ));
            let directive = match self.percent(50) {
                true => format!(".callprototype {}", callee.signature("_")),
                false => format!(".calltargets {target}, {other}"),
            };
            self.line(format!("{label}: {directive};"));
            (target, candidates) = (pointer, format!(", {label}"));
        }
        // Memory from `alloca` must outlast the call.
        let cell = self.percent(15).then(|| [(); 2].map(|()| self.temporary(Class::Double)));
        if let Some([saved, cell]) = &cell {
            self.emit(&format!(
                "stacksave.u64 {saved}; and.b32 {{1r}}, {{r}}, 28; add.u32 {{2r}}, {{1r}}, 4; \
                 cvt.u64.u32 {{3d}}, {{2r}}; alloca.u64 {cell}, {{3d}}, {{8|32}}; st.local.b32 [{cell}], {{R}}"
            ));
        }
        self.pass_and_call(callee, &target, &candidates, region.mask.as_deref(), "{0..2}");
        if let Some([saved, cell]) = cell {
            let word = self.temporary(Class::Word);
            self.emit(&format!("ld.local.b32 {word}, [{cell}]; stackrestore.u64 {saved}"));
            self.fold(Class::Word, &word);
        }
    }

    /// Without a mask, each thread is told of its own lane alone.
    fn pass_and_call(
        &mut self,
        callee: Callee,
        target: &str,
        candidates: &str,
        mask: Option<&str>,
        depth: &str,
    ) {
        let [wide, word, half] =
            [Class::Double, Class::Word, Class::Half].map(|c| self.variable(c));
        let (Callee { padding, result_bytes, .. }, mask) = (callee, mask.unwrap_or("%lanemask_eq"));
        self.line("{");
        self.line(format!(
            ".param .align 4 .b8 x[{padding}]; .param .align 8 .b8 a[24]; .param .b32 b; \
             .param .align 8 .b8 v[{result_bytes}];"
        ));
        self.emit(&format!(
            "st.param.b64 [a], %out; st.param.b64 [a+8], {{D}}; st.param.b32 [a+16], {{R}}; \
             st.param.b16 [a+20], {{H}}; st.param.b8 [a+22], {{h}}; st.param.b8 [a+23], {{r}}; \
             st.param.b32 [b], {{R}}; mov.b32 {{8r}}, {mask}; \
             call (v), {target}, (x, a, b, {{8r}}, {depth}){candidates}; ld.param.b64 {wide}, [v]; \
             ld.param.b32 {word}, [v+8]; ld.param.b16 {half}, [v+12]"
        ));
        self.line("}");
        self.fold(Class::Word, &word);
    }
}
