/* Linear attention over a prompt, 32 tokens at a time on the matrix instruction.
 *
 * With G the running sum of a chunk's decays, token t adds k_t u_t' to the state, where
 *
 *   u_t = rate_t * (v_t - exp(G_t) S' k_t - sum over s < t of exp(G_t - G_s) (k_t . k_s) u_s)
 *   o_t = scale * (exp(G_t) S' q_t + sum over s <= t of exp(G_t - G_s) (q_t . k_s) u_s)
 *
 * and S is the state before the chunk. What does not depend on S is worked out for all chunks at
 * once: the inverse of the triangular system in u, and the weights of the second sum. Then a scan
 * goes through the chunks in order. Queries and keys stay as they are stored, so their norms join
 * the factors of an rt_chunk_summary. */
#ifndef RUNTIME_KERNELS_RECURRENT_CHUNKS_H
#define RUNTIME_KERNELS_RECURRENT_CHUNKS_H

#include "kernels/arch/slab.h"
#include "kernels/common/workgroup.h"

/* One head's chunk of tokens, in the layouts that both kernels use. */
struct Chunk {
  using Slab = arch::Slab;
  static constexpr int kTokens = RT_CHUNK_LENGTH, kOwn = Slab::kOwnRows,
                       kHeld = Slab::kRuns * RT_RUN;
  static constexpr int kThreads = RT_SLAB_WAVES * arch::kLanes,
                       kKeyUnits = RT_MOST_CHUNKED_KEY / RT_RUN;
  static constexpr int kKeySlabs = RT_MOST_CHUNKED_KEY / kTokens, kKeyPitch = RT_CHUNK_KEY_PITCH,
                       kPitch = RT_CHUNK_PITCH;
  /* A thread copies a unit of two neighboring tokens, since keys are also transposed in pairs. */
  static constexpr int kCopies = kTokens / 2 * kKeyUnits / kThreads;

  const rt_recurrence_job &job;
  int64_t head, firstToken; /* Among all of the batch. */
  int count;

  /* It starts so many tokens into a sequence. */
  RT_METHOD Chunk(const rt_recurrence_job &job, rt_tokens tokens, int64_t head, int done)
      : job(job), head(head), firstToken(tokens.first + done),
        count(least(+kTokens, tokens.count - done)) {}

  RT_DEVICE bool skips(const rt_recurrence_job &job, rt_tokens tokens) {
    return job.skips_single_tokens && tokens.count == 1;
  }

  RT_DEVICE int heldAt(int i) {
    return Slab::runOf(arch::lane(), i / RT_RUN) * RT_RUN + i % RT_RUN;
  }

  /* Calls visit(copy, pair of tokens, unit). */
  template <class Visit>
  RT_DEVICE void forEachCopy(Visit visit) {
    RT_UNROLL
    for (int i = 0; i < kCopies; i++) {
      const int item = i * kThreads + arch::settled(arch::thread());
      visit(i, item / 2 % (kTokens / 2), item / kTokens * 2 + item % 2);
    }
  }

  /* Zeros past the last token, and past the head's end. */
  RT_METHOD Words unitOf(bool isQuery, int token, int unit) const {
    const rt_recurrence_args &args = job.args;
    const int64_t first =
        rt_head_among(&args, isQuery ? args.query_heads : args.key_heads, head) * args.key_size;
    const int64_t at =
        (firstToken + token) * (isQuery ? job.query_pitch : job.key_pitch) + first + unit * RT_RUN;
    if (token >= count || unit * RT_RUN >= args.key_size) return {};
    return *reinterpret_cast<const Words *>(
        static_cast<const uint16_t *>(isQuery ? args.query : args.key) + at);
  }

  /* The power of two that brings a row's largest value just below 2^14, and its inverse. So nothing
   * leaves float16's range, whatever the size of a state. */
  struct Gain {
    float value, inverse;
  };
  RT_DEVICE Gain gainOf(float ownLargest) {
    const uint32_t exponent =
        most(arch::bitCast<uint32_t>(Slab::reduceRow(ownLargest, Most())) >> 23, 14U);
    return {arch::bitCast<float>((267 - exponent) << 23),
            arch::bitCast<float>((exponent - 13) << 23)};
  }
};

/* Two waves multiply the keys by the keys, and two the queries. */
template <class Half>
class ChunkSummary : Chunk {
public:
  RT_DEVICE void run(const rt_recurrence_job &job, const Grid &grid) {
    const rt_recurrence_args &args = job.args;
    const int64_t chunks = rt_piece_count(RT_PACKING(&args), {1, kTokens});
    for (int64_t item = arch::groupX(); item < chunks * args.value_heads; item += grid.groups) {
      int64_t index = item;
      const int64_t head = rt_take_remainder(&index, args.value_heads);
      const rt_piece piece = rt_piece_at(RT_PACKING(&args), {1, kTokens}, index);
      if (!piece.rows || skips(job, piece.tokens)) continue;
      ChunkSummary(job, piece.tokens, head, static_cast<int>(piece.first_row))
          .summarize(static_cast<rt_chunk_summary *>(job.workspace)[item]);
    }
  }

private:
  using Chunk::Chunk;

  struct Shared {
    char keys[kTokens * kKeyPitch];
    float system[kTokens][kTokens + 1];
    float logs[kTokens], rates[kTokens], keyFactors[kTokens];
    float decays[kTokens];
  };
  static_assert(sizeof(Shared) <= RT_SUMMARY_LDS_BYTES);
  Shared &shared = *reinterpret_cast<Shared *>(arch::lds());
  const bool hasQueries = arch::thread() / arch::kLanes >= 2;

  RT_DEVICE int ownToken(int own) {
    return arch::thread() / arch::kLanes % 2 * 16 + Slab::ownRow(arch::lane(), own);
  }

  RT_METHOD void loadOwnRows(Slab::Operand (&rows)[kKeySlabs], float (&factors)[kOwn]) const {
    RT_UNROLL
    for (int own = 0; own < kOwn; own++) {
      float squares = 0;
      RT_UNROLL
      for (int i = 0; i < kKeySlabs * Slab::kUnits; i++) {
        rows[i / Slab::kUnits].at[own][i % Slab::kUnits] =
            unitOf(hasQueries, ownToken(own),
                   i / Slab::kUnits * 4 + Slab::unitOf(arch::lane(), i % Slab::kUnits));
      }
      RT_UNROLL
      for (int i = 0; i < kKeySlabs * Slab::kUnits; i++) {
        RT_UNROLL
        for (const float value :
             Run::of(rows[i / Slab::kUnits].at[own][i % Slab::kUnits], job.args.type).at)
          squares += value * value;
        squares = arch::settled(squares);
      }
      /* Some families give the lanes that share a row the same units. */
      factors[own] =
          rt_normalizer(&job.args, Slab::reduceRow(squares, Add()) * Slab::kRuns / Slab::kUnits);
    }
  }

  /* A token past the end changes nothing. One decay can wipe the state out, and so is bounded, to
   * leave the later ones their digits in the sum. */
  RT_METHOD void loadGates() const {
    const int token = arch::thread();
    if (token >= kTokens) return;
    const float decay = token < count ? rt_decay_of(&job.args, firstToken + token, head, 0) : 0;
    shared.decays[token] = decay < -32 ? -32 : decay;
    shared.rates[token] = token < count ? rt_rate_of(&job.args, firstToken + token, head) : 0;
  }

  RT_METHOD void summarize(rt_chunk_summary &summary) const {
    arch::barrier();
    forEachCopy([&](int, int pair, int unit) RT_LAMBDA {
      RT_UNROLL
      for (int token = 2 * pair; token < 2 * pair + 2; token++)
        reinterpret_cast<Words *>(shared.keys + token * kKeyPitch)[unit] =
            unitOf(false, token, unit);
    });
    loadGates();
    Slab::Operand rows[kKeySlabs];
    float factors[kOwn];
    loadOwnRows(rows, factors);
    RT_UNROLL
    for (int own = 0; own < kOwn; own++)
      if (!hasQueries && heldAt(0) == 0) shared.keyFactors[ownToken(own)] = factors[own];
    arch::barrier();
    if (arch::thread() < kTokens) {
      float sum = 0;
      for (int token = 0; token <= arch::thread(); token++) sum += shared.decays[token];
      shared.logs[arch::thread()] = sum;
    }
    Slab::Sums products = {};
    RT_UNROLL
    for (int i = 0; i < kKeySlabs; i++)
      Slab::multiply<Half>(products, rows[i], shared.keys + i * kTokens * 2, kKeyPitch);
    arch::barrier();
    RT_UNROLL
    for (int own = 0; own < kOwn; own++)
      finishRow(summary, ownToken(own), factors[own], products.at[own]);
    arch::barrier();
    if (arch::thread() < kTokens) invert(summary, arch::settled(arch::thread()));
  }

  RT_METHOD void finishRow(rt_chunk_summary &summary, int token, float factor,
                           float (&row)[kHeld]) const {
    const float log = shared.logs[token], rate = job.args.rates ? shared.rates[token] : 0;
    factor *= hasQueries ? job.args.scale : rate;
    float largest = 0;
    RT_UNROLL
    for (int i = 0; i < kHeld; i++) {
      const int other = heldAt(i);
      row[i] = other < token + hasQueries ? row[i] * factor * shared.keyFactors[other] *
                                                exponential(log - shared.logs[other])
                                          : 0;
      largest = __builtin_fmaxf(largest, magnitude(row[i]));
      if (!hasQueries) shared.system[token][other] = row[i];
    }
    const Gain gain = gainOf(largest);
    RT_UNROLL
    for (int i = 0; hasQueries && i < kHeld; i += 2)
      *reinterpret_cast<Pair *>(summary.weights[token] + heldAt(i)) =
          arch::lowHalves(Half::from(row[i] * gain.value), Half::from(row[i + 1] * gain.value));
    if (heldAt(0) != 0) return;
    (hasQueries ? summary.query_factors : summary.recall_factors)[token] =
        factor * exponential(log);
    if (hasQueries) {
      summary.weight_factors[token] = gain.inverse;
    } else {
      summary.rates[token] = shared.rates[token];
      summary.key_factors[token] =
          shared.keyFactors[token] * exponential(shared.logs[kTokens - 1] - log);
      if (token == kTokens - 1) summary.decay = exponential(log);
    }
  }

  /* A thread finds one column of the inverse of 1 + system, from the top down. */
  RT_METHOD void invert(rt_chunk_summary &summary, int column) const {
    float inverse[kTokens];
    RT_UNROLL
    for (int row = 0; row < kTokens; row++) {
      inverse[row] = row == column;
      RT_UNROLL
      for (int i = 0; i < kTokens; i++)
        if (i < row) inverse[row] -= shared.system[row][i] * inverse[i];
      summary.inverse[row][column] = Half::from(inverse[row]);
      arch::keepOrder();
    }
  }
};

#endif
