// What an emulated GPU thread can ask of the machine in threads.cpp.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

enum class Scope { warp, block, cluster };
using Mailbox = unsigned long long;

void meet(Scope scope);
void keep_waiting(unsigned turns);
char* shared_memory();
uint4 load_visible(const uint4* at);

void open_mailbox(Mailbox* box);
void expect_bytes(Mailbox* box, int bytes);
void send(int rank, uint4* at, uint4 v, Mailbox* box);
bool is_delivered(Mailbox* box, int delivery);

unsigned short to_float16(float x);
unsigned short to_bfloat16(float x);
float from_float16(unsigned short bits);
void multiply(bool bfloat, float (&sums)[4], uint4 a, unsigned b0, unsigned b1);

}  // namespace emulator
