"""Makes the files that loaders get wrong, each with the rows that a right loader stores."""
