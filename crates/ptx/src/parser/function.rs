//! Signatures of kernels, functions and prototypes, their directives, and aliases.

use std::mem;

use super::{Parser, duplicate};
use crate::cursor::Name;
use crate::diagnostic::{Fallible, error};
use crate::isa::Since;
use crate::names::{Meaning, Register, allocate};
use crate::{FuncId, Function, Linkage, LocalId, Param, Pragma, RegId, Space, Span, Type};

/// What a call must agree with.
#[derive(Clone, Default)]
pub(super) struct Signature {
    pub returns: Vec<Formal>,
    pub params: Vec<Formal>,
}

#[derive(Clone, Copy)]
pub(super) struct Formal {
    pub ty: Type,
    /// 0 for the open array that ends a variadic signature.
    pub size: u64,
    pub is_array: bool,
}

impl Signature {
    fn of(function: &Function) -> Self {
        let formal = |param: &Param| match *param {
            Param::Reg(id) => {
                Formal { ty: function[id], size: function[id].bytes().into(), is_array: false }
            }
            Param::Local(id) => {
                let local = &function[id];
                Formal { ty: local.ty, size: local.size, is_array: local.is_array }
            }
        };
        Self {
            returns: function.returns.iter().map(formal).collect(),
            params: function.params.iter().map(formal).collect(),
        }
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        let sizes =
            |formals: &[Formal]| formals.iter().map(|formal| formal.size).collect::<Vec<_>>();
        sizes(&self.returns) == sizes(&other.returns) && sizes(&self.params) == sizes(&other.params)
    }
}

impl<'s> Parser<'s> {
    /// Reads what follows `.entry` or `.func`.
    pub(super) fn function(&mut self, linkage: Linkage, is_kernel: bool) -> Fallible<()> {
        self.function = Function { linkage, is_kernel, ..Function::default() };
        if self.cursor.eat_word("attribute") {
            self.attributes()?;
        }
        let (name, params) = self.signature()?;
        self.function.is_defined = self.cursor.peek() == b'{';
        let (id, replaces) = self.declare_function(name)?;
        for local in &mut self.function.locals {
            local.owner = Some(id);
        }
        if self.function.is_defined {
            self.names.open_scope();
            for (name, meaning) in params {
                self.declare(name, meaning)?;
            }
            self.body(id)?;
        } else if !self.cursor.eat(b';') && self.cursor.peek() != b'.' && !self.cursor.at_end() {
            return Err(self.cursor.expected("`{` or `;`"));
        }
        let function = mem::take(&mut self.function);
        if replaces {
            self.module.functions[id.index()] = function;
        }
        Ok(())
    }

    /// Reads what follows `.callprototype`.
    pub(super) fn prototype(&mut self) -> Fallible<FuncId> {
        let caller = mem::take(&mut self.function);
        let outcome = self.signature();
        let prototype = mem::replace(&mut self.function, caller);
        outcome?;
        self.cursor.expect(b';')?;
        self.signatures.push(Signature::of(&prototype));
        self.module.functions.push(prototype);
        Ok(FuncId(self.module.functions.len() as u32 - 1))
    }

    /// Fills in the current function, and gives its name and those of its parameters.
    fn signature(&mut self) -> Fallible<(Name<'s>, Vec<(Name<'s>, Meaning)>)> {
        let mut names = Vec::new();
        if !self.function.is_kernel {
            self.function.returns = self.params(&mut names)?;
        }
        let name = self.cursor.name()?;
        (self.function.name, self.function.span) = (name.text, name.span);
        let returns = &self.function.returns;
        if returns.len() > 1 && returns.iter().any(|param| matches!(param, Param::Local(_))) {
            return Err(error(name.span, "Multiple return parameters must be in .reg"));
        }
        self.function.params = self.params(&mut names)?;
        while self.directive()? {}
        let directives = self.function.directives;
        let conflict = if directives.maxntid.and(directives.reqntid).is_some() {
            ".maxntid and .reqntid"
        } else if directives.reqnctapercluster.and(directives.maxclusterrank).is_some() {
            ".reqnctapercluster and .maxclusterrank"
        } else {
            return Ok((name, names));
        };
        Err(error(
            name.span,
            format!("Conflicting directives: {conflict} cannot both be specified"),
        ))
    }

    fn params(&mut self, names: &mut Vec<(Name<'s>, Meaning)>) -> Fallible<Vec<Param>> {
        let mut params = Vec::new();
        if !self.cursor.eat(b'(') || self.cursor.eat(b')') {
            return Ok(params);
        }
        loop {
            let in_register = !self.function.is_kernel && self.cursor.eat_word("reg");
            if !in_register && !self.cursor.eat_word("param") {
                return Err(self.cursor.expected("`.param`"));
            }
            let element = self.element()?;
            let name = self.cursor.name()?;
            let meaning = if in_register {
                let (ty, lanes) = (element.ty, element.lanes);
                let first = allocate(&mut self.function.registers, ty, lanes);
                params.extend((0..lanes.into()).map(|lane: u32| Param::Reg(RegId(first.0 + lane))));
                Meaning::Register(Register { first, ty, lanes })
            } else {
                let dimensions = self.dimensions()?;
                let variable = self.variable(name, Space::Param, element, &dimensions)?;
                if variable.size == 0 && self.function.is_kernel {
                    let message = format!("Kernel parameter '{}' has incomplete type", name.text);
                    return Err(error(name.span, message));
                }
                let id = LocalId(self.function.locals.len() as u32);
                self.function.locals.push(variable);
                params.push(Param::Local(id));
                Meaning::Local(id)
            };
            if name.text != "_" {
                names.push((name, meaning));
            }
            if !self.cursor.eat(b',') {
                self.cursor.expect(b')')?;
                return Ok(params);
            }
        }
    }

    /// Reads one directive after a signature, if there is one.
    fn directive(&mut self) -> Fallible<bool> {
        let (before, word) = (self.cursor, self.cursor.peek_word());
        let span = Span::at(self.cursor.start());
        self.cursor.skip_word(word);
        let mut set = self.function.directives;
        match (word, self.function.is_kernel) {
            ("maxnreg", true) => set.maxnreg = Some(self.positive(word)?),
            ("maxntid", true) => set.maxntid = Some(self.extent(word)?),
            ("reqntid", true) => set.reqntid = Some(self.extent(word)?),
            ("minnctapersm" | "maxnctapersm", true) => {
                set.minnctapersm = Some(self.positive(word)?)
            }
            ("reqnctapercluster", true) => set.reqnctapercluster = Some(self.extent(word)?),
            ("maxclusterrank", true) => set.maxclusterrank = Some(self.positive(word)?),
            ("explicitcluster", true) => set.explicitcluster = true,
            ("blocksareclusters", true) => set.blocksareclusters = true,
            ("noreturn", false) => set.noreturn = true,
            // These bind only the two sides of a call between separately compiled modules.
            ("abi_preserve" | "abi_preserve_control", false) => _ = self.cursor.u32_literal()?,
            ("pragma", _) => self.pragma(|parser, text| {
                parser.function.pragmas.push(Pragma { text, position: None });
            })?,
            _ => {
                self.cursor = before;
                return Ok(false);
            }
        }
        self.function.directives = set;
        if word.contains("cluster") {
            Since(90, 78).check(&self.module, span, || format!("Directive '.{word}'"))?;
        }
        Ok(true)
    }

    fn positive(&mut self, directive: &str) -> Fallible<u32> {
        let span = Span::at(self.cursor.start());
        match self.cursor.u32_literal()? {
            0 => Err(error(span, format!("Positive non-zero value expected for .{directive}"))),
            value => Ok(value),
        }
    }

    fn extent(&mut self, directive: &str) -> Fallible<[u32; 3]> {
        let mut extent = [self.positive(directive)?, 1, 1];
        for length in &mut extent[1..] {
            if self.cursor.eat(b',') {
                *length = self.positive(directive)?;
            }
        }
        Ok(extent)
    }

    /// Finds or makes the current function's entry, and says whether to overwrite it.
    fn declare_function(&mut self, name: Name<'s>) -> Fallible<(FuncId, bool)> {
        let (new, signature) = (&self.function, Signature::of(&self.function));
        if new.is_defined && new.linkage == Linkage::Extern {
            return Err(error(name.span, format!("External function '{}' has a body", name.text)));
        }
        let fresh = FuncId(self.module.functions.len() as u32);
        let id = match self.names.declare(name.text, Meaning::Function(fresh)) {
            Ok(()) => {
                let is_kernel = new.is_kernel;
                self.module.functions.push(Function {
                    name: name.text,
                    is_kernel,
                    ..Function::default()
                });
                self.signatures.push(signature);
                return Ok((fresh, true));
            }
            Err(Meaning::Function(id)) => id,
            Err(_) => return Err(duplicate(name)),
        };
        let old = &self.module[id];
        if old.is_kernel != new.is_kernel || !self.signatures[id.index()].agrees_with(&signature) {
            let message = format!("'{}' does not match its earlier declaration", name.text);
            return Err(error(name.span, message));
        }
        let replaces = match (old.is_defined || old.alias_of.is_some(), old.linkage, new.linkage) {
            _ if !new.is_defined => false,
            (false, ..) | (true, Linkage::Weak, Linkage::Visible) => old.alias_of.is_none(),
            (true, Linkage::Weak | Linkage::Visible, Linkage::Weak) => false,
            _ => return Err(duplicate(name)),
        };
        self.function.directives.noreturn |= old.directives.noreturn;
        Ok((id, replaces))
    }

    pub(super) fn function_name(&mut self) -> Fallible<(Name<'s>, FuncId)> {
        let name = self.cursor.name()?;
        match self.lookup(name)? {
            Meaning::Function(id) if !self.module[id].is_kernel => Ok((name, id)),
            _ => Err(error(name.span, format!("'{}' is not a device function", name.text))),
        }
    }

    /// Reads what follows `.alias`.
    pub(super) fn alias(&mut self) -> Fallible<()> {
        let (alias_name, alias) = self.function_name()?;
        self.cursor.expect(b',')?;
        let (name, target) = self.function_name()?;
        self.cursor.expect(b';')?;
        if self.module[alias].is_defined || self.module[alias].alias_of.is_some() {
            return Err(duplicate(alias_name));
        } else if !self.module[target].is_defined {
            return Err(error(
                name.span,
                format!("'{}' must be defined before an alias of it", name.text),
            ));
        } else if !self.signatures[alias.index()].agrees_with(&self.signatures[target.index()]) {
            let message =
                format!("The signatures of '{}' and '{}' differ", alias_name.text, name.text);
            return Err(error(name.span, message));
        }
        self.module.functions[alias.index()].alias_of = Some(target);
        Ok(())
    }
}
