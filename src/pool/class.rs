//! The classes into which tasks fall.

/// How a task ranks against others when workers are scarce.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Priority {
    /// Stays at level 0, however long it runs.
    High,
    /// Starts at level 0, and sinks as its run time adds up.
    #[default]
    Normal,
    /// Stays at level 2.
    Low,
}

impl Priority {
    /// Every priority, in the order of the arrays in [`Stats`](crate::Stats).
    pub const ALL: [Self; 3] = [Self::High, Self::Normal, Self::Low];
}

/// How readily a task leaves its node. A thief that may take one class may take those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mobility {
    #[default]
    Movable,
    MemoryBound,
    Strict,
}

impl Mobility {
    pub const ALL: [Self; 3] = [Self::Movable, Self::MemoryBound, Self::Strict];
}

/// A feedback level. Short work is at the top.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    #[default]
    Top,
    Middle,
    Bottom,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Top, Self::Middle, Self::Bottom];
}

/// A set of levels: those at which tasks wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct LevelSet(u8);

impl LevelSet {
    #[inline]
    pub fn of(mut member: impl FnMut(Level) -> bool) -> Self {
        Self(
            Level::ALL
                .into_iter()
                .fold(0, |bits, level| bits | u8::from(member(level)) << level as u8),
        )
    }

    pub fn with(self, level: Level) -> Self {
        Self(self.0 | 1 << level as u8)
    }

    pub fn contains(self, level: Level) -> bool {
        self.0 & 1 << level as u8 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Level> {
        Level::ALL.into_iter().filter(move |&level| self.contains(level))
    }
}
