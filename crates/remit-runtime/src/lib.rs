//! The board and the loop: the only writer of a task's status.
