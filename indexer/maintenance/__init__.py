"""Operations on a whole store: opening, garbage collection, check, repair, backup and move."""
