// Division of numbers below 2^31 by a multiplication.
struct Divisor {
    unsigned value, multiplier, shift;
};

__device__ inline int divide(unsigned n, const Divisor& by) {
    return (__umulhi(n, by.multiplier) + n) >> by.shift;
}

// Returns number % base, and divides number by base.
__device__ inline int pop_digit(int& number, const Divisor& base) {
    const int rest = divide(number, base), digit = number - rest * base.value;
    number = rest;
    return digit;
}
