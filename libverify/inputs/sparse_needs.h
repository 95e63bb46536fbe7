// The lines of needs.cpp for sparse primitives. They make the indices, which are legal only as a whole.
#pragma once

#include "libverify/inputs/needs.h"

namespace msverify {

// Distinct, sorted places for each sparse operand, anywhere in the dense shape.
void ask_sparse(Site& site);
void ask_sparse_division(Site& site);
// The same within few rows and columns, so that the places of two operands meet however large the shape is.
void ask_sparse_sum(Site& site);
void ask_sparse_product(Site& site);
// COO places in any order, of which some repeat.
void ask_uncoalesced(Site& site);

void ask_row_pointers(Site& site);  // CSR2COO
void ask_sorted_rows(Site& site);   // COO2CSR

// The sum along a CSR row.
Terms csr_row_terms(const Site& site);

}  // namespace msverify
