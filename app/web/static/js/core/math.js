// Scalar and matrix arithmetic. A matrix is an array of rows.

export const clampValue = (value, min, max) => Math.min(Math.max(value, min), max);

export const multiplyMatrices = (a, b) =>
  a.map((row) => b[0].map((_, j) => row.reduce((sum, value, k) => sum + value * b[k][j], 0)));

/** Returns the homogeneous 3 x 3 matrix that scales by `scale` and then translates by `(x, y)`. */
export const buildScaleTranslation = (scale, x, y) => [
  [scale, 0, x],
  [0, scale, y],
  [0, 0, 1],
];
