// Which kernels a norm runs, in which order, and the workspace between them.
#include "norm/api.h"
#include "norm/cells.cuh"
#include "norm/rows.cuh"

namespace ctf {
namespace norm {
namespace {

// A row too long to hold is read twice either way; with cells this large, their kernels have less to do.
constexpr int64_t kLargeCell = 1024;
// Few enough that a block's reads of adjacent channels are coalesced.
constexpr int kWalkersOverSlices = 32;

Problem problem_of(const NormShape& shape, double eps) {
  Problem p;
  p.samples = shape[0], p.channels = shape[1], p.positions = shape[2], p.groups = shape[3];
  p.last = shape[4], p.across_samples = shape[5], p.frozen = shape[6], p.isotropic = shape[7];
  p.eps = eps;
  p.width = p.channels / p.groups;
  p.tables = p.across_samples ? 1 : p.samples;
  p.group_count = p.tables * p.groups;
  p.group_size = p.positions * (p.across_samples ? p.samples : p.width);
  p.share = 1.0 / p.group_size;
  return p;
}

bool goes_by_cell(const Problem& p) {
  return p.across_samples || p.last || (p.group_size > kLongestSegment && p.positions >= kLargeCell);
}

// Byte offsets. The partial sums are of moments or of gradients, never both at once.
struct Workspace {
  int64_t whitening = 0, means, partials, affine, size;

  explicit Workspace(const Problem& p) {
    int64_t groups = p.group_count, partial_count = 0, affine_count = 0;
    if (goes_by_cell(p)) {
      partial_count = p.tables * p.channels * Cells(p, 1).splits;
    } else {
      const Rows rows(p);
      if (rows.segments == 1) groups = 0;
      partial_count = groups * rows.segments;
      affine_count = rows.slices * p.channels;
    }
    means = whitening + groups * sizeof(Whitening);
    partials = means + groups * sizeof(GradientSums<double>);
    affine = partials + partial_count * sizeof(MomentSums);
    size = affine + affine_count * sizeof(GradientSums<float>);
  }
};

// One pass, with packs of N values.
template <int N>
struct Pass {
  Problem problem;
  char* memory;
  cudaStream_t stream;
  Workspace workspace{problem};

  template <class T>
  T* at(int64_t offset) const {
    return reinterpret_cast<T*>(memory + offset);
  }

  // Fills the job's moments, and its whitening, which goes to the workspace if the job has no place for it.
  void merge_into(Forward& job, int64_t terms) const {
    if (!job.whitening) job.whitening = at<double>(workspace.whitening);
    const Merge merge(problem.group_count, terms);
    launch(merge_moments, merge.on(stream), problem, merge, at<MomentSums>(workspace.partials), job);
  }

  void measure_cells(const Cells& cells, Forward& job) const {
    if (job.given) return merge_into(job, 0);
    launch(cell_moments<N>, cells.on(problem, stream), problem, cells, job.input, at<MomentSums>(workspace.partials));
    merge_into(job, problem.width * cells.splits);
  }

  void forward_by_cell(Forward job) const {
    const Cells cells(problem, N);
    measure_cells(cells, job);
    if (!job.output) return;
    launch(cell_forward<N>, cells.on(problem, stream), problem, cells, job);
    if (N == 1 && job.gates) {
      const int64_t elements = problem.samples * problem.channels * problem.positions;
      launch(record_gates, {ceil_div(elements, 2 * kBlock), kBlock, stream}, job.output, elements, job.gates);
    }
  }

  void forward_by_row(Forward job) const {
    const Rows rows(problem);
    const auto run = [&](RowPass pass) {
      launch(row_forward<N>, rows.on(problem, stream), problem, rows, pass, job, at<MomentSums>(workspace.partials));
    };
    if (rows.segments == 1) return run(RowPass::kWhole);
    run(RowPass::kSum);
    if (job.addend) job.input = job.total, job.addend = nullptr;
    merge_into(job, rows.segments);
    run(RowPass::kMap);
  }

  void backward_by_cell(Backward job, NormStage stage) const {
    const Cells cells(problem, N);
    if (!job.whitening) {
      Forward again = {};
      again.input = job.input;
      measure_cells(cells, again);
      job.whitening = again.whitening;
    }
    if (stage != NormStage::kInputGradient && (job.grad_weight || !problem.frozen)) {
      auto* partials = at<GradientSums<float>>(workspace.partials);
      launch(cell_gradient_sums<N>, cells.on(problem, stream), problem, cells, job, partials);
      if (!problem.frozen) merge_means_into(job, problem.width * cells.splits, job.weight, cells.splits);
      merge_affine_into(job, Merge(problem.channels, problem.tables * cells.splits), partials, cells.splits);
    }
    if (stage != NormStage::kMeans) launch(cell_backward<N>, cells.on(problem, stream), problem, cells, job);
  }

  void backward_by_row(Backward job) const {
    const Rows rows(problem);
    auto* affine = job.grad_weight ? at<GradientSums<float>>(workspace.affine) : nullptr;
    const auto run = [&](RowPass pass, GradientSums<float>* by_channel) {
      launch(row_backward<N>, rows.on(problem, stream, by_channel), problem, rows, pass, job,
             at<GradientSums<float>>(workspace.partials), by_channel);
    };
    run(rows.segments == 1 ? RowPass::kWhole : RowPass::kSum, affine);
    merge_affine_into(job, Merge(problem.channels, rows.slices, kWalkersOverSlices), affine, 1);
    if (rows.segments == 1) return;
    merge_means_into(job, rows.segments, nullptr, 1);
    run(RowPass::kMap, nullptr);
  }

  void merge_means_into(Backward& job, int64_t terms, const float* weight, int64_t splits) const {
    if (!job.means) job.means = at<double>(workspace.means);
    const Merge merge(problem.group_count, terms);
    launch(merge_means, merge.on(stream), problem, merge, at<GradientSums<float>>(workspace.partials), weight, splits,
           job.means);
  }

  void merge_affine_into(const Backward& job, Merge merge, const GradientSums<float>* partials, int64_t splits) const {
    if (!job.grad_weight) return;
    launch(merge_affine, merge.on(stream), merge, partials, splits, job.grad_weight, job.grad_bias);
  }
};

// run(pass), with the widest packs that the shape and the pointers allow.
template <class Run>
void with_pass(const Problem& problem, bool is_aligned, char* workspace, cudaStream_t stream, Run run) {
  if (is_aligned && (goes_by_cell(problem) ? Cells::shape_allows_pairs(problem) : Rows::shape_allows_pairs(problem))) {
    run(Pass<2>{problem, workspace, stream});
  } else {
    run(Pass<1>{problem, workspace, stream});
  }
}

}  // namespace
}  // namespace norm

int64_t norm_workspace_bytes(NormShape shape) { return norm::Workspace(norm::problem_of(shape, 0)).size; }

void norm_forward(NormShape shape, double eps, const float2* input, const float2* addend, const float2* residual,
                  const float* weight, const float* bias, const double* given, float2* output, float2* total,
                  double* moments, double* whitening, uint8_t* gates, char* workspace, cudaStream_t stream) {
  const norm::Problem problem = norm::problem_of(shape, eps);
  const norm::Forward job = {input, addend, residual, weight, bias, given, output, total, moments, whitening, gates};
  norm::with_pass(problem, aligned(input, addend, residual, output, total), workspace, stream, [&](const auto& pass) {
    norm::goes_by_cell(problem) ? pass.forward_by_cell(job) : pass.forward_by_row(job);
  });
}

void norm_backward(NormShape shape, double eps, NormStage stage, const float2* grad, const float2* grad_total,
                   const float2* input, const float* weight, const double* whitening, const uint8_t* gates,
                   float2* grad_input, float2* grad_residual, float* grad_weight, float* grad_bias, double* means,
                   char* workspace, cudaStream_t stream) {
  const norm::Problem problem = norm::problem_of(shape, eps);
  const norm::Backward job = {grad,       grad_total,    input,       weight,    whitening, gates,
                              grad_input, grad_residual, grad_weight, grad_bias, means};
  const bool is_aligned = aligned(grad, grad_total, input, grad_input, grad_residual);
  norm::with_pass(problem, is_aligned, workspace, stream, [&](const auto& pass) {
    norm::goes_by_cell(problem) ? pass.backward_by_cell(job, stage) : pass.backward_by_row(job);
  });
}

}  // namespace ctf
