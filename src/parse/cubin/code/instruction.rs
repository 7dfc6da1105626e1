//! The few instructions of sm_70 and later that are told apart. Each is 128 bits.

use crate::gpu::{Arch, Generation};

pub(super) const BYTES: usize = 16;

/// Each is a bit, so that a set of them is a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Op {
    Other = 0,
    /// A global, generic, surface or bulk store, atomic or reduction.
    Work = 1,
    Exit = 1 << 1,
    Branch = 1 << 2,
    IndirectJump = 1 << 3,
    Trap = 1 << 4,
    CallAbsolute = 1 << 5,
    CallRelative = 1 << 6,
    Return = 1 << 7,
    LocalLoad = 1 << 8,
    LocalStore = 1 << 9,
    Load = 1 << 10,
    Load32 = 1 << 11,
    Tensor = 1 << 12,
    Fp64 = 1 << 13,
    AsyncCopy = 1 << 14,
    BulkLoad = 1 << 15,
    Barrier = 1 << 16,
    SharedRead = 1 << 17,
    SharedWrite = 1 << 18,
}

/// By bits 0 to 8, under nvdisasm's names.
#[rustfmt::skip]
const OPCODES: [(Op, &[usize]); 19] = [
    (Op::Work, &[
        0x17f, 0x186, 0x185,                      // STG, ST
        0x18a, 0x18b, 0x1a2, 0x1a3, 0x1a8, 0x1a9, // ATOM, ATOMG
        0x18e, 0x1a6, 0x177, 0x178,               // RED, USTGR, UREDGR
        0x1bd, 0x1be,                             // STAS, REDAS
        0x1b5, 0x1b6, 0x1ba, 0x1bb,               // UTMASTG, UTMAREDG, UBLKCP, UBLKRED
        0x19b, 0x19c, 0x19d, 0x19e, 0x19f, 0x1a0, // SUST, SURED
        0x193, 0x194, 0x195, 0x196,               // SUATOM
    ]),
    (Op::Exit, &[0x14d]),
    (Op::Branch, &[0x147]),
    (Op::IndirectJump, &[0x149, 0x158, 0x14a, 0x14c, 0x159]), // BRX, BRXU, JMP, JMX, JMXU
    (Op::Trap, &[0x15c]),
    (Op::CallAbsolute, &[0x143]),
    (Op::CallRelative, &[0x144]),
    (Op::Return, &[0x150]),
    (Op::LocalLoad, &[0x183]),
    (Op::LocalStore, &[0x187]),
    (Op::Load, &[0x181]),
    (Op::Load32, &[0x17e]),
    (Op::Tensor, &[
        0x03c, 0x037, 0x03d, 0x03f, 0x07a, 0x07f, // HMMA, IMMA, BMMA, DMMA, QMMA, OMMA
        0x1f0, 0x1f1, 0x1f2, 0x1f3, 0x1ea,        // HGMMA, IGMMA, BGMMA, QGMMA, UTC*MMA
    ]),
    (Op::Fp64, &[0x028, 0x029, 0x02a, 0x02b, 0x110]), // DMUL, DADD, DSETP, DFMA, F2F.F64
    (Op::AsyncCopy, &[0x1ae]),          // LDGSTS
    (Op::BulkLoad, &[0x1b4]),           // UTMALDG
    (Op::Barrier, &[0x11d]),
    (Op::SharedRead, &[0x184, 0x03b]),  // LDS, LDSM
    (Op::SharedWrite, &[0x188, 0x044]), // STS, STSM
];

/// Up to sm_75. Later it is an integer addition.
const VOLTA_HMMA: usize = 0x036;

type OpcodeTable = [Op; 512];

const fn table(volta_hmma: Op) -> OpcodeTable {
    let mut table = [Op::Other; 512];
    let mut row = 0;
    while row < OPCODES.len() {
        let (op, mut opcodes) = OPCODES[row];
        while let [opcode, rest @ ..] = opcodes {
            table[*opcode] = op;
            opcodes = rest;
        }
        row += 1;
    }
    table[VOLTA_HMMA] = volta_hmma;
    table
}

static UP_TO_TURING: OpcodeTable = table(Op::Tensor);
static FROM_AMPERE: OpcodeTable = table(Op::Other);

/// Those that decide where a path goes.
pub(super) const CONTROL: Ops = Ops::of(&[
    Op::Exit,
    Op::Branch,
    Op::IndirectJump,
    Op::Trap,
    Op::CallAbsolute,
    Op::CallRelative,
    Op::Return,
]);

/// A set of `Op`s.
#[derive(Clone, Copy)]
pub(super) struct Ops(u32);

impl Ops {
    pub const fn of(mut ops: &[Op]) -> Self {
        let mut bits = 0;
        while let [op, rest @ ..] = ops {
            bits |= *op as u32;
            ops = rest;
        }
        Self(bits)
    }

    pub fn has(self, op: Op) -> bool {
        self.0 & op as u32 != 0
    }

    pub const fn with(self, op: Op) -> Self {
        Self(self.0 | op as u32)
    }
}

/// How one SM encodes its instructions.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    table: &'static OpcodeTable,
    generation: Generation,
    is_from_blackwell: bool,
}

impl Encoding {
    pub fn of(arch: Arch) -> Option<Self> {
        let generation = arch.encoding().filter(|&it| it >= Generation::Volta)?;
        Some(Self {
            table: if generation == Generation::Volta { &UP_TO_TURING } else { &FROM_AMPERE },
            generation,
            is_from_blackwell: arch.number >= 100,
        })
    }

    fn op(self, bytes: &[u8; BYTES]) -> Op {
        self.table[usize::from(u16::from_le_bytes([bytes[0], bytes[1]])) % 512]
    }

    /// The first instruction from `offset` that is among `wanted`.
    pub fn next(self, code: &[u8], offset: u32, wanted: Ops) -> Option<(Op, Instruction)> {
        let first = offset as usize / BYTES;
        let words = code.as_chunks().0.get(first..)?;
        let at = words.iter().position(|bytes| self.op(bytes) as u32 & wanted.0 != 0)?;
        Some((self.op(&words[at]), Instruction::new(first + at, &words[at])))
    }

    /// Calls `visit` for the instructions that are among `wanted`, in order.
    pub fn for_each(self, code: &[u8], wanted: Ops, mut visit: impl FnMut(Op, Instruction)) {
        // A branch for each instruction would often be mispredicted, so 64 at a time become a mask.
        for (block, words) in code.as_chunks().0.chunks(64).enumerate() {
            let is_wanted = |bytes| u64::from(self.op(bytes) as u32 & wanted.0 != 0);
            let mut mask = words.iter().rev().fold(0, |mask, bytes| mask << 1 | is_wanted(bytes));
            while mask != 0 {
                let at = mask.trailing_zeros() as usize;
                mask &= mask - 1;
                visit(self.op(&words[at]), Instruction::new(64 * block + at, &words[at]));
            }
        }
    }

    /// How many FADD, FMUL and FFMA there are, and how many of them flush denormals. They are too
    /// common to visit one by one.
    pub fn fp32(code: &[u8]) -> [u32; 2] {
        let mut counts = [0u32; 2];
        for bytes in code.as_chunks::<BYTES>().0 {
            let opcode = u16::from_le_bytes([bytes[0], bytes[1]]) % 512;
            let is_fp32 = u32::from((opcode.wrapping_sub(0x020) < 4) & (opcode != 0x022));
            counts[0] += is_fp32;
            counts[1] += is_fp32 & u32::from(bytes[10]);
        }
        counts
    }

    pub fn async_copy_bytes(self, copy: Instruction) -> u32 {
        if self.is_from_blackwell { 4 << copy.bits(74, 2) } else { copy.width() }
    }

    pub fn is_read_only(self, load: Instruction) -> bool {
        if self.generation == Generation::Volta {
            load.bits(79, 2) == 0
        } else {
            load.bits(77, 4) == 4
        }
    }

    /// Whether a load has no hint for any cache.
    pub fn is_plain(self, op: Op, load: Instruction) -> bool {
        let is_weak = if self.generation == Generation::Volta {
            load.bits(79, 2) == 1
        } else {
            load.bits(77, 4) == 0
        };
        is_weak && (op == Op::Load32 || load.bits(84, 3) == 1)
    }

    /// Where a branch or a direct relative call leads, as an offset in its section.
    pub fn target(self, instruction: Instruction) -> Option<u32> {
        let mut distance = (instruction.bits(34, 48) as i64) << 16 >> 16;
        if self.generation >= Generation::Hopper {
            distance = distance << 8 | instruction.bits(16, 8) as i64;
        }
        u32::try_from(i64::from(instruction.offset) + BYTES as i64 + 4 * distance).ok()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Instruction {
    /// In bytes, from the start of its section.
    pub offset: u32,
    word: u128,
}

/// The predicate that is always true.
const ALWAYS: u64 = 7;

impl Instruction {
    fn new(index: usize, bytes: &[u8; BYTES]) -> Self {
        Self { offset: (index * BYTES) as u32, word: u128::from_le_bytes(*bytes) }
    }

    pub fn all(code: &[u8]) -> impl Iterator<Item = Self> {
        code.as_chunks().0.iter().enumerate().map(|(index, bytes)| Self::new(index, bytes))
    }

    pub fn bits(self, first: u32, count: u32) -> u64 {
        (self.word >> first) as u64 & ((1 << count) - 1)
    }

    pub fn opcode(self) -> u64 {
        self.bits(0, 9)
    }

    /// The opcode, with the bits that say what its operands are.
    pub fn form(self) -> u64 {
        self.bits(0, 12)
    }

    /// Whether a branch or call holds its target itself, and not in a register.
    pub fn is_direct(self) -> bool {
        self.form() >> 9 == 4
    }

    pub fn is_conditional(self, op: Op) -> bool {
        let has_second_condition = self.bits(87, 4) != ALWAYS;
        let tests_the_warp = !self.is_direct() || self.bits(33, 1) | self.bits(91, 1) != 0;
        self.bits(12, 4) != ALWAYS
            || match op {
                Op::Branch => has_second_condition || tests_the_warp,
                Op::Exit | Op::Return | Op::CallAbsolute | Op::CallRelative => has_second_condition,
                _ => false,
            }
    }

    /// The bytes that a load or a store moves.
    pub fn width(self) -> u32 {
        [1, 1, 2, 2, 4, 8, 16, 16][self.bits(73, 3) as usize]
    }
}
