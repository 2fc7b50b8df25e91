//! A lab as the files of its repository.
