//! Declarations of registers and variables.

use super::{Parser, duplicate};
use crate::cursor::Name;
use crate::diagnostic::{Fallible, error, noted};
use crate::names::{Meaning, Members, Register, UNUSED};
use crate::{Linkage, LocalId, Pointee, Space, Span, Type, VarId, Variable, limits};

/// What a declaration says before its names.
#[derive(Clone, Copy)]
pub(super) struct Element {
    pub ty: Type,
    pub lanes: u8,
    align: Option<u32>,
    managed: bool,
    pointee: Option<Pointee>,
}

impl Element {
    pub fn bytes(self) -> u32 {
        self.ty.bytes() * u32::from(self.lanes)
    }
}

fn declarable(word: &str) -> Option<Type> {
    use Type::*;
    Type::from_name(word).filter(|ty| {
        !matches!(ty, Bf16 | Bf16x2 | Tf32 | F32x2 | U16x2 | S16x2 | E4m3x2 | E5m2x2)
            && !matches!(ty, U4 | S4 | U2 | S2)
    })
}

impl<'s> Parser<'s> {
    pub(super) fn element(&mut self) -> Fallible<Element> {
        let start = self.cursor.start();
        let (mut lanes, mut align, mut managed) = (1, None, false);
        let ty = loop {
            if let Some(ty) = self.cursor.word(declarable) {
                break ty;
            } else if self.cursor.eat_word("align") {
                align = Some(self.alignment()?);
            } else if self.cursor.eat_word("attribute") {
                managed |= self.attributes()?;
            } else if self.cursor.eat_word("v2") {
                lanes = 2;
            } else if self.cursor.eat_word("v4") {
                lanes = 4;
            } else {
                return Err(self.cursor.expected("a type"));
            }
        };
        let span = self.cursor.span_from(start);
        if lanes > 1 && (ty == Type::Pred || ty.is_opaque()) {
            return Err(error(span, format!("There are no vectors of .{}", ty.name())));
        } else if ty.bits() * u32::from(lanes) > 128 {
            return Err(error(span, "Vector type too large, exceeds 128 bit limit"));
        }
        let mut pointee = None;
        if self.cursor.eat_word("ptr") {
            let space = self.cursor.word(Space::from_name);
            let align = if self.cursor.eat_word("align") { self.alignment()? } else { 4 };
            pointee = Some(Pointee { space, align });
        } else if self.cursor.eat_word("align") {
            // Old compilers put a pointer's alignment here.
            pointee = Some(Pointee { space: None, align: self.alignment()? });
        }
        Ok(Element { ty, lanes, align, managed, pointee })
    }

    fn alignment(&mut self) -> Fallible<u32> {
        let start = self.cursor.start();
        let align = self.cursor.u32_literal()?;
        if !align.is_power_of_two() {
            return Err(error(self.cursor.span_from(start), "Alignment must be a power of two"));
        }
        Ok(align)
    }

    /// Reads the list after `.attribute`, and says whether it has `.managed`.
    pub(super) fn attributes(&mut self) -> Fallible<bool> {
        self.cursor.expect(b'(')?;
        let span = Span::at(self.cursor.start());
        if self.cursor.peek_word() == "unified" {
            return Err(error(span, "The attribute .unified is not supported"));
        } else if !self.cursor.eat_word("managed") {
            return Err(self.cursor.expected("`.managed`"));
        }
        self.cursor.expect(b')')?;
        Ok(true)
    }

    /// Reads the `<N>` of a family of names, if there is one.
    fn family_size(&mut self) -> Fallible<Option<u32>> {
        if !self.cursor.eat(b'<') {
            return Ok(None);
        }
        let count = self.cursor.u32_literal()?;
        self.cursor.expect(b'>')?;
        Ok(Some(count))
    }

    fn declare_family(&mut self, name: Name<'s>, count: u32, members: Members) -> Fallible<()> {
        if self.names.declare_family(name.text, count, members) {
            return Ok(());
        }
        self.report(duplicate(name))
    }

    /// Reads what follows `.reg`.
    pub(super) fn registers(&mut self) -> Fallible<()> {
        let Element { ty, lanes, .. } = self.element()?;
        loop {
            let name = self.cursor.name()?;
            if ty.is_opaque() || self.cursor.peek() == b'[' {
                let message =
                    format!("Variable '{}' cannot be allocated into a register", name.text);
                return Err(error(name.span, message));
            }
            match self.family_size()? {
                Some(count) => self.declare_family(name, count, Members::registers(ty, lanes))?,
                None => {
                    self.declare(name, Meaning::Register(Register { first: UNUSED, ty, lanes }))?
                }
            }
            if !self.cursor.eat(b',') {
                return self.cursor.expect(b';');
            }
        }
    }

    /// Reads what follows the state space in a declaration of variables.
    pub(super) fn variables(&mut self, space: Space, linkage: Linkage) -> Fallible<()> {
        let element = self.element()?;
        loop {
            let name = self.cursor.name()?;
            let family = self.family_size()?;
            let dimensions = self.dimensions()?;
            let mut variable = self.variable(name, space, element, &dimensions)?;
            variable.linkage = linkage;
            if family.is_none() && self.cursor.eat(b'=') {
                self.initializer(&mut variable, element, &dimensions)?;
            }
            if variable.size == 0 && linkage != Linkage::Extern && space != Space::Param {
                let message = format!("Non-external variable '{}' has incomplete type", name.text);
                return Err(error(name.span, message));
            }
            match family {
                Some(count) => self.define_family(name, count, &variable)?,
                None => self.define(name, variable)?,
            }
            if !self.cursor.eat(b',') {
                return self.cursor.expect(b';');
            }
        }
    }

    /// The lengths in brackets, with 0 for a first one that is left out.
    pub(super) fn dimensions(&mut self) -> Fallible<Vec<u64>> {
        let mut dimensions = Vec::new();
        while self.cursor.eat(b'[') {
            let span = Span::at(self.cursor.start());
            let length = if self.cursor.peek() == b']' { 0 } else { self.cursor.integer()? };
            self.cursor.expect(b']')?;
            if length == 0 && !dimensions.is_empty() {
                return Err(error(span, "Only the first dimension of an array may be left open"));
            } else if dimensions.len() == limits::ARRAY_DIMENSIONS {
                let limit = limits::ARRAY_DIMENSIONS;
                return Err(error(span, format!("An array has more than {limit} dimensions")));
            }
            dimensions.push(length);
        }
        Ok(dimensions)
    }

    pub(super) fn variable(
        &self,
        name: Name<'s>,
        space: Space,
        element: Element,
        dimensions: &[u64],
    ) -> Fallible<Variable<'s>> {
        let Name { text, span } = name;
        if element.ty == Type::Pred {
            let message = format!("Predicate variable '{text}' must be in register state space");
            return Err(error(span, message));
        } else if element.managed && space != Space::Global {
            return Err(error(span, format!("Managed variable '{text}' must be in .global")));
        }
        let grow = |size: u64, &length: &u64| size.saturating_mul(length.max(1));
        let size = dimensions.iter().fold(element.bytes().into(), grow);
        if size > limits::VARIABLE_BYTES {
            let note = format!("the limit is {} bytes", limits::VARIABLE_BYTES);
            return Err(noted(span, format!("Variable '{text}' is too large"), note));
        }
        Ok(Variable {
            name: text,
            number: None,
            span,
            space,
            linkage: Linkage::Internal,
            ty: element.ty,
            align: element.align.unwrap_or(0).max(element.bytes()),
            size: if dimensions.first() == Some(&0) { 0 } else { size },
            is_array: !dimensions.is_empty(),
            managed: element.managed,
            pointee: element.pointee,
            owner: self.body.owner,
            initializer: None,
        })
    }

    /// What `variable` would be called if it were stored next.
    fn next_meaning(&self, variable: &Variable) -> Meaning {
        match variable.space {
            Space::Local | Space::Param => {
                Meaning::Local(LocalId(self.function.locals.len() as u32))
            }
            _ => Meaning::Variable(VarId(self.module.variables.len() as u32)),
        }
    }

    fn store(&mut self, variable: Variable<'s>) -> Meaning {
        let meaning = self.next_meaning(&variable);
        match meaning {
            Meaning::Local(_) => self.function.locals.push(variable),
            _ => self.module.variables.push(variable),
        }
        meaning
    }

    fn define(&mut self, name: Name<'s>, mut variable: Variable<'s>) -> Fallible<()> {
        let earlier = match self.names.declare(name.text, self.next_meaning(&variable)) {
            Ok(()) => {
                self.store(variable);
                return Ok(());
            }
            Err(Meaning::Variable(id)) => &mut self.module.variables[id.index()],
            Err(_) => return self.report(duplicate(name)),
        };
        let sizes_agree = earlier.size == variable.size || earlier.size.min(variable.size) == 0;
        if earlier.space != variable.space || !sizes_agree {
            return self
                .report(error(name.span, format!("Inconsistent redefinition of '{}'", name.text)));
        }
        use Linkage::{Common, Extern, Visible, Weak};
        match (earlier.linkage, variable.linkage) {
            (_, Extern) | (Visible | Weak | Common, Weak | Common) => {}
            (Extern, Visible | Weak | Common) | (Weak | Common, Visible) => {
                variable.align = variable.align.max(earlier.align);
                *earlier = variable;
            }
            _ => return self.report(duplicate(name)),
        }
        Ok(())
    }

    fn define_family(&mut self, name: Name<'s>, count: u32, model: &Variable<'s>) -> Fallible<()> {
        self.numbered_variables += u64::from(count);
        if self.numbered_variables > limits::NUMBERED_VARIABLES {
            let note = format!("outside .reg, the limit is {}", limits::NUMBERED_VARIABLES);
            return Err(noted(name.span, "Too many variables are declared with <N>", note));
        }
        let member = |number| Variable { number: Some(number), ..model.clone() };
        let members = (0..count).map(|number| self.store(member(number))).collect();
        self.declare_family(name, count, Members::Variables(members))
    }
}
