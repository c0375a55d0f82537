/* Prints one core's peak in GOP/s, for f32 and for exact 8-bit products. A multiply and an add count as two. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512BW__)
#define WIDTH 64
#elif defined(__AVX2__)
#define WIDTH 32
#else
#define WIDTH 16
#endif
typedef int vector __attribute__((vector_size(WIDTH)));

#if defined(__aarch64__)
#define FLOAT_STEP(sum) __asm__ volatile("fmla %0.4s, %1.4s, %1.4s" : "+w"(sum) : "w"(zero))
#else
#define FLOAT_STEP(sum) __asm__ volatile("vfmadd231ps %1, %1, %0" : "+v"(sum) : "v"(zero))
#endif

#if defined(__ARM_FEATURE_DOTPROD)
#define PRODUCTS WIDTH
#define INTEGER_STEP(sum) __asm__ volatile("sdot %0.4s, %1.16b, %1.16b" : "+w"(sum) : "w"(zero))
#elif defined(__aarch64__)
#define PRODUCTS 4
#define INTEGER_STEP(sum) __asm__ volatile("smlal %0.4s, %1.4h, %1.4h" : "+w"(sum) : "w"(zero))
#elif defined(__AVX512VNNI__)
#define PRODUCTS WIDTH
#define INTEGER_STEP(sum) __asm__ volatile("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(zero))
#else
#define PRODUCTS (WIDTH / 2)
#define INTEGER_STEP(sum) __asm__ volatile("vpmaddwd %2, %2, %1; vpaddd %1, %0, %0" : "+v"(sum), "=&v"(spare) : "v"(zero))
#endif

enum { SUMS = 12, ROUNDS = 1 << 20, TRIES = 50 };

#define PRINT_PEAK(STEP, products)                                                        \
    do {                                                                                  \
        double best = 0;                                                                  \
        for (int try = 0; try < TRIES; try++) {                                           \
            vector sums[SUMS] = {0}, zero = {0}, spare __attribute__((unused));           \
            clock_t start = clock();                                                      \
            for (int round = 0; round < ROUNDS; round++)                                  \
                _Pragma("GCC unroll 12") for (int sum = 0; sum < SUMS; sum++) STEP(sums[sum]); \
            double rate = 2e-9 * (products) * SUMS * ROUNDS * CLOCKS_PER_SEC / (clock() - start); \
            best = rate > best ? rate : best;                                             \
        }                                                                                 \
        printf("%.1f\n", best);                                                           \
    } while (0)

int main(void) {
    PRINT_PEAK(FLOAT_STEP, WIDTH / 4);
    PRINT_PEAK(INTEGER_STEP, PRODUCTS);
}
