/* The scan over the chunks of chunks.h. A wave owns 16 columns of a state, transposed, which stay
 * in its registers as float32 sums. */
#ifndef RUNTIME_KERNELS_RECURRENT_SCAN_H
#define RUNTIME_KERNELS_RECURRENT_SCAN_H

#include "chunks.h"

template <class Half>
class ChunkScan {
public:
  RT_DEVICE void run(const rt_recurrence_job &job, const Grid &grid) {
    const rt_recurrence_args &args = job.args;
    const int64_t parts = (args.value_size + kColumns - 1) / kColumns;
    for (int64_t item = arch::groupX(); item < args.batch * args.value_heads * parts;
         item += grid.groups) {
      int64_t state = item;
      const auto first = static_cast<int>(rt_take_remainder(&state, parts)) * kColumns;
      const int64_t head = rt_take_remainder(&state, args.value_heads);
      ChunkScan(job, first).scan(state, head);
    }
  }

private:
  using Slab = arch::Slab;
  static constexpr int kTokens = Chunk::kTokens, kOwn = Chunk::kOwn, kHeld = Chunk::kHeld,
                       kKeySlabs = Chunk::kKeySlabs;
  static constexpr int kKeyPitch = Chunk::kKeyPitch, kPitch = Chunk::kPitch,
                       kThreads = Chunk::kThreads;
  static constexpr int kColumns = RT_SCAN_COLUMNS, kValueUnits = kColumns / RT_RUN,
                       kValueCopies = kTokens * kValueUnits / kThreads;
  static constexpr int kSummaryUnits = sizeof(rt_chunk_summary) / sizeof(Words),
                       kSummaryCopies = (kSummaryUnits + kThreads - 1) / kThreads;

  struct Shared {
    rt_chunk_summary summary;
    char keys[kTokens * kKeyPitch], queries[kTokens * kKeyPitch],
        transposedKeys[RT_MOST_CHUNKED_KEY * kPitch];
    uint16_t values[kTokens][kColumns + RT_RUN];
  };
  static_assert(sizeof(Shared) <= RT_SCAN_LDS_BYTES);

  const rt_recurrence_job &job;
  const rt_recurrence_args &args = job.args;
  const int first;
  Shared &shared = *reinterpret_cast<Shared *>(arch::lds());
  Slab::Sums state[kKeySlabs] = {};
  Words nextKeys[Chunk::kCopies][2], nextQueries[Chunk::kCopies][2], nextValues[kValueCopies],
      nextSummary[kSummaryCopies];

  RT_METHOD ChunkScan(const rt_recurrence_job &job, int first) : job(job), first(first) {}

  RT_DEVICE int ownColumn(int own) {
    return arch::thread() / arch::kLanes * 16 + Slab::ownRow(arch::lane(), own);
  }

  /* Calls visit(own row, place in it, token or key). */
  template <class Visit>
  RT_DEVICE void forEachSum(Visit visit) {
    /* Or all that follows from a place is worked out before the scan, and kept in registers. */
    const int start = arch::settled(Chunk::heldAt(0));
    RT_UNROLL
    for (int i = 0; i < kOwn * kHeld; i++)
      visit(i / kHeld, i % kHeld, start + Slab::runOf(0, i % kHeld / RT_RUN) * RT_RUN + i % RT_RUN);
  }

  template <class Visit>
  RT_METHOD void forEachElement(const void *tensor, int64_t start, Visit visit) {
    const int keySize = static_cast<int>(args.key_size),
              valueSize = static_cast<int>(args.value_size);
    const Elements stored(tensor, args.state_type, start);
    RT_UNROLL
    for (int slab = 0; slab < kKeySlabs; slab++)
      forEachSum([&](int own, int i, int place) RT_LAMBDA {
        const int key = slab * kTokens + place, column = first + ownColumn(own);
        if (key < keySize && column < valueSize)
          visit(state[slab].at[own][i], stored,
                args.values_come_first ? column * keySize + key : key * valueSize + column);
      });
  }

  RT_METHOD void scan(int64_t sequence, int64_t head) {
    const rt_tokens tokens = rt_tokens_of(RT_PACKING(&args), sequence);
    if (Chunk::skips(job, tokens)) return;
    const auto *summary =
        static_cast<const rt_chunk_summary *>(job.workspace) +
        rt_pieces_before(RT_PACKING(&args), {1, kTokens}, sequence, tokens.first) *
            args.value_heads +
        head;
    if (const int64_t slot = RT_SLOTS(&args, sequence).past; slot >= 0)
      forEachElement(args.past, rt_state_start(&args, slot, head),
                     [](float &value, const Elements &past, int at)
                         RT_LAMBDA { value = past.load(at); });
    if (tokens.count) load({job, tokens, head, 0}, summary);
    RT_NO_UNROLL
    for (int done = 0; done < tokens.count; done += kTokens) {
      arch::barrier();
      publish();
      arch::barrier();
      summary += args.value_heads;
      if (done + kTokens < tokens.count) load({job, tokens, head, done + kTokens}, summary);
      advance({job, tokens, head, done});
    }
    forEachElement(args.present, rt_state_start(&args, RT_SLOTS(&args, sequence).present, head),
                   [](float value, const Elements &present, int at)
                       RT_LAMBDA { present.store(at, value); });
  }

  RT_METHOD void load(const Chunk &chunk, const rt_chunk_summary *summary) {
    Chunk::forEachCopy([&](int copy, int pair, int unit) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < 2; i++) {
        nextKeys[copy][i] = chunk.unitOf(false, 2 * pair + i, unit);
        nextQueries[copy][i] = chunk.unitOf(true, 2 * pair + i, unit);
      }
    });
    RT_UNROLL
    for (int i = 0; i < kValueCopies; i++) {
      const int item = i * kThreads + arch::thread(), token = item / kValueUnits,
                column = first + item % kValueUnits * RT_RUN;
      const int64_t at =
          (chunk.firstToken + token) * job.value_pitch + chunk.head * args.value_size + column;
      nextValues[i] = token < chunk.count && column < args.value_size
                          ? arch::loadUnit(reinterpret_cast<const Words *>(
                                static_cast<const uint16_t *>(args.value) + at))
                          : Words{};
    }
    RT_UNROLL
    for (int i = 0; i < kSummaryCopies; i++)
      nextSummary[i] = arch::loadUnit(reinterpret_cast<const Words *>(summary) +
                                      least(i * kThreads + arch::thread(), kSummaryUnits - 1));
  }

  RT_METHOD void publish() const {
    Chunk::forEachCopy([&](int copy, int pair, int unit) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < 2; i++) {
        reinterpret_cast<Words *>(shared.keys + (2 * pair + i) * kKeyPitch)[unit] =
            nextKeys[copy][i];
        reinterpret_cast<Words *>(shared.queries + (2 * pair + i) * kKeyPitch)[unit] =
            nextQueries[copy][i];
      }
      storeTransposed(shared.transposedKeys + unit * RT_RUN * kPitch + pair * 4, kPitch,
                      nextKeys[copy][0], nextKeys[copy][1]);
    });
    RT_UNROLL
    for (int i = 0; i < kValueCopies; i++) {
      const int item = i * kThreads + arch::thread();
      reinterpret_cast<Words *>(shared.values[item / kValueUnits])[item % kValueUnits] =
          nextValues[i];
    }
    RT_UNROLL
    for (int i = 0; i < kSummaryCopies; i++)
      if (const int unit = i * kThreads + arch::thread(); unit < kSummaryUnits)
        reinterpret_cast<Words *>(&shared.summary)[unit] = nextSummary[i];
  }

  /* Each own row's gain, for these sums together. */
  struct Gains {
    Chunk::Gain of[kOwn];

    RT_METHOD Gains(const Slab::Sums *sums, int count) {
      float largest[kOwn] = {};
      RT_UNROLL
      for (int slab = 0; slab < count; slab++)
        forEachSum([&](int own, int i, int) RT_LAMBDA {
          largest[own] = __builtin_fmaxf(largest[own], magnitude(sums[slab].at[own][i]));
        });
      RT_UNROLL
      for (int own = 0; own < kOwn; own++) of[own] = Chunk::gainOf(largest[own]);
    }

    RT_METHOD Slab::Operand narrow(Slab::Sums sums) const {
      forEachSum([&](int own, int i, int) RT_LAMBDA { sums.at[own][i] *= of[own].value; });
      return Slab::operandOf<Half>(sums);
    }
  };

  /* A token that is not finite spoils its column from there on. The products below would carry it
   * back to earlier tokens through their masked zeros, so it is kept out of them. */
  struct Spoilage {
    float soundTokens[kOwn];

    RT_METHOD Spoilage() {
      RT_UNROLL
      for (float &count : soundTokens) count = kTokens;
    }

    RT_METHOD void takeOut(Slab::Sums &sums) {
      forEachSum([&](int own, int i, int token) RT_LAMBDA {
        if (!(magnitude(sums.at[own][i]) < infinity()))
          soundTokens[own] = least(soundTokens[own], static_cast<float>(token));
      });
      RT_UNROLL
      for (float &count : soundTokens) count = -Slab::reduceRow(-count, Most());
      forEachSum([&](int own, int i, int token) RT_LAMBDA {
        if (token >= soundTokens[own]) sums.at[own][i] = 0;
      });
    }

    RT_METHOD float putBack(int own, int token, float value) const {
      return token < soundTokens[own] ? value : notANumber();
    }
  };

  RT_DEVICE Slab::Sums times(const Slab::Operand &own, const void *rows) {
    Slab::Sums sums = {};
    Slab::multiply<Half>(sums, own, static_cast<const char *>(rows), kPitch);
    return sums;
  }

  RT_METHOD void advance(const Chunk &chunk) {
    const rt_chunk_summary &summary = shared.summary;
    const Gains ofState(state, kKeySlabs);
    Slab::Sums changes = {}, answers = {};
    RT_UNROLL
    for (int slab = 0; slab < kKeySlabs; slab++) {
      const Slab::Operand part = ofState.narrow(state[slab]);
      Slab::multiply<Half>(changes, part, shared.keys + slab * kTokens * 2, kKeyPitch);
      Slab::multiply<Half>(answers, part, shared.queries + slab * kTokens * 2, kKeyPitch);
    }
    forEachSum([&](int own, int i, int token) RT_LAMBDA {
      changes.at[own][i] =
          summary.rates[token] * floatOf(shared.values[token][ownColumn(own)], args.type) -
          summary.recall_factors[token] * (changes.at[own][i] * ofState.of[own].inverse);
    });
    forEachSum([&](int own, int i, int)
                   RT_LAMBDA { answers.at[own][i] = arch::settled(answers.at[own][i]); });
    Spoilage spoilage;
    spoilage.takeOut(changes);
    const Gains ofErrors(&changes, 1);
    changes = times(ofErrors.narrow(changes), summary.inverse);
    forEachSum([&](int own, int i, int)
                   RT_LAMBDA { changes.at[own][i] *= ofErrors.of[own].inverse; });

    spoilage.takeOut(changes);
    const Gains ofChanges(&changes, 1);
    const Slab::Sums recent = times(ofChanges.narrow(changes), summary.weights);
    auto *output = static_cast<uint16_t *>(args.output) +
                   (chunk.firstToken * args.value_heads + chunk.head) * args.value_size + first;
    forEachSum([&](int own, int i, int token) RT_LAMBDA {
      const float value = arch::settled(
          summary.query_factors[token] * (answers.at[own][i] * ofState.of[own].inverse) +
          summary.weight_factors[token] * (recent.at[own][i] * ofChanges.of[own].inverse));
      if (token < chunk.count && first + ownColumn(own) < args.value_size)
        output[token * static_cast<int>(args.value_heads * args.value_size) + ownColumn(own)] =
            Half::from(spoilage.putBack(own, token, value));
      changes.at[own][i] *= summary.key_factors[token];
    });

    const Gains ofUpdates(&changes, 1);
    const Slab::Operand updates = ofUpdates.narrow(changes);
    RT_UNROLL
    for (int slab = 0; slab < kKeySlabs; slab++) {
      const Slab::Sums added = times(updates, shared.transposedKeys + slab * kTokens * kPitch);
      forEachSum([&](int own, int i, int) RT_LAMBDA {
        state[slab].at[own][i] =
            state[slab].at[own][i] * summary.decay +
            added.at[own][i] * spoilage.putBack(own, kTokens - 1, ofUpdates.of[own].inverse);
      });
    }
  }
};

RT_DEVICE void summarize(const rt_recurrence_job &job, const Grid &grid) {
  ChunkSummary<Float16>::run(job, grid);
}
RT_DEVICE void summarize_bf16(const rt_recurrence_job &job, const Grid &grid) {
  ChunkSummary<BFloat16>::run(job, grid);
}
RT_DEVICE void scan(const rt_recurrence_job &job, const Grid &grid) {
  ChunkScan<Float16>::run(job, grid);
}
RT_DEVICE void scan_bf16(const rt_recurrence_job &job, const Grid &grid) {
  ChunkScan<BFloat16>::run(job, grid);
}

#endif
