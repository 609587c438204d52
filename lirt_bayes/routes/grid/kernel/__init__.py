"""The compiled sums over the grid."""
