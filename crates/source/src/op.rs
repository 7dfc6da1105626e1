//! The operators on integers, and what they give for constants.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    BitAnd,
    BitOr,
    BitXor,
    Less,
    AtLeast,
    Equal,
    Unequal,
    And,
    Or,
    Min,
    Max,
}

impl Operator {
    pub fn fold(self, left: i64, right: i64) -> Option<i64> {
        // The sign of an operand's type is not tracked, so what depends on it is not folded.
        let natural = left >= 0 && right >= 0;
        match self {
            Self::Add => left.checked_add(right),
            Self::Sub => left.checked_sub(right),
            Self::Mul => left.checked_mul(right),
            Self::Div => left.checked_div(right).filter(|_| natural),
            Self::Rem => left.checked_rem(right).filter(|_| natural),
            Self::Shl => (0..62).contains(&right).then(|| left.checked_mul(1 << right))?,
            Self::Shr => (natural && right < 64).then(|| left >> right),
            Self::BitAnd => Some(left & right),
            Self::BitOr => Some(left | right),
            Self::BitXor => Some(left ^ right),
            Self::Less => Some((left < right).into()),
            Self::AtLeast => Some((left >= right).into()),
            Self::Equal => Some((left == right).into()),
            Self::Unequal => Some((left != right).into()),
            Self::And => Some((left != 0 && right != 0).into()),
            Self::Or => Some((left != 0 || right != 0).into()),
            Self::Min => Some(left.min(right)),
            Self::Max => Some(left.max(right)),
        }
    }
}
