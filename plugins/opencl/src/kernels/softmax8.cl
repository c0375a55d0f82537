// The softmax of 8-bit values, as `Softmax8` defines it.

static long q31_product(long a, long b) { return convert_int_sat((a * b + (1 << 30)) >> 31); }

// For `x >= 0`.
static long rounded_shift(long x, int shift) { return shift > 62 ? 0 : (x + (1L << shift >> 1)) >> shift; }

// `1 / (1 + x)` in Q0.31, by three steps of Newton's method from `48/17 - 32/17 * divisor`.
static long one_over_one_plus(long x) {
    long divisor = rounded_shift(x + INT_MAX, 1), guess = 1515870810 + q31_product(divisor, -1010580540);
    for (int step = 0; step < 3; step++) guess += convert_int_sat(q31_product(guess, (1 << 29) - q31_product(divisor, guess)) * 4);
    return convert_int_sat(guess * 2);
}

KERNEL {
    JOIN_TEAM;
    long top = LEAST, sum = 0;
    EACH_CELL top = max(top, load(INPUT, PLACE));
    top = TOGETHER(Reduce_Max, top);
    EACH_CELL sum += rounded_shift(EXPONENTIALS[top - load(INPUT, PLACE)], 12);
    sum = max(TOGETHER(Reduce_Sum, sum), 1L << 19);
    int headroom = clz(sum);
    long inverse = one_over_one_plus((ulong)sum << headroom << 1 >> 33);
    if (writes) EACH_CELL {
        long share = q31_product(inverse, EXPONENTIALS[top - load(INPUT, PLACE)]);
        FINISH(PLACE, OUTPUT_LEAST + min(rounded_shift(share, 63 - headroom + 12 - OUTPUT_BITS), (1L << OUTPUT_BITS) - 1));
    }
}
