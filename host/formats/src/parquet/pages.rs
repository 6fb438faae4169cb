//! A column's pages, without those that hold nothing.
//!
//! pyarrow writes such a page at times, and the `parquet` crate takes it for the column's end.

use ::parquet::column::page::{Page, PageMetadata, PageReader};
use ::parquet::errors::Result;

pub(super) struct FullPages<R>(pub R);

impl<R: PageReader> FullPages<R> {
    fn at_full_page(&mut self) -> Result<&mut R> {
        while self.0.peek_next_page()?.is_some_and(|it| !it.is_dict && it.num_levels == Some(0)) {
            self.0.skip_next_page()?;
        }
        Ok(&mut self.0)
    }
}

impl<R: PageReader> PageReader for FullPages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.at_full_page()?.get_next_page()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.at_full_page()?.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.at_full_page()?.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.at_full_page()?.at_record_boundary()
    }
}

impl<R: PageReader> Iterator for FullPages<R> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
