// The functions of cuBLASLt and cuDNN that need a GPU. They learn all from the real libraries' descriptors.
#include <cublasLt.h>
#include <cudnn.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <vector>

#include "stand_in.h"

struct Data {
  const void *start;
  int itemsize;  // 2 for bfloat16
  bool is_tf32 = false;

  std::vector<double> read(size_t count) const {
    std::vector<double> values(count);
    for (size_t i = 0; i < count; i++) {
      uint32_t bits = itemsize == 2 ? ((const uint16_t *)start)[i] << 16 : ((const uint32_t *)start)[i];
      if (is_tf32) bits = (bits + 0x1000) & ~0x1fff;
      values[i] = itemsize == 8 ? ((const double *)start)[i] : __builtin_bit_cast(float, bits);
    }
    return values;
  }
  // The real libraries write some results before they have read all the factors.
  bool overlaps(size_t count, const Data &other, size_t others) const {
    uintptr_t a = (uintptr_t)start, b = (uintptr_t)other.start;
    return a < b + others * other.itemsize && b < a + count * itemsize;
  }
  void write(size_t i, double value) const {
    if (itemsize == 8) ((double *)start)[i] = value;
    else if (itemsize == 4) ((float *)start)[i] = value;
    else ((uint16_t *)start)[i] = (__builtin_bit_cast(uint32_t, float(value)) + 0x8000) >> 16;
  }
};

static bool are_one_and_zero(const void *alpha, const void *beta, bool is_double) {
  return Data{alpha, is_double ? 8 : 4}.read(1)[0] == 1 && Data{beta, is_double ? 8 : 4}.read(1)[0] == 0;
}

static void count(const Data &factor) {
  counts[LIBRARY_CALLS]++, counts[TF32_CALLS] += factor.is_tf32, counts[HALF_CALLS] += factor.itemsize == 2;
}

// ---- cuBLASLt

template <class Value, class Get, class Handle, class Name> static Value attribute(Get get, Handle handle, Name name) {
  Value value;
  size_t written;
  if (get(handle, name, &value, sizeof value, &written)) abort();
  return value;
}
#define OF_LAYOUT(type, name) attribute<type>(cublasLtMatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_##name)
#define OF_MATMUL(name) attribute<int32_t>(cublasLtMatmulDescGetAttribute, matmul, CUBLASLT_MATMUL_DESC_##name)
#define PREFERRED(type, name) attribute<type>(cublasLtMatmulPreferenceGetAttribute, wish, CUBLASLT_MATMUL_PREF_##name)

struct Matrices {  // column-major, and seen after any transposition
  Data data;
  int64_t rows, columns, row_stride = 1, column_stride, batch, batch_stride;
  bool is_sound;

  Matrices(const void *start, cublasLtMatrixLayout_t layout, int operation) {
    uint32_t type = OF_LAYOUT(uint32_t, TYPE);
    data = {start, type == CUDA_R_16BF ? 2 : type == CUDA_R_32F ? 4 : type == CUDA_R_64F ? 8 : 0};
    rows = OF_LAYOUT(uint64_t, ROWS), columns = OF_LAYOUT(uint64_t, COLS), column_stride = OF_LAYOUT(int64_t, LD);
    batch = OF_LAYOUT(int32_t, BATCH_COUNT), batch_stride = OF_LAYOUT(int64_t, STRIDED_BATCH_OFFSET);
    is_sound = data.itemsize && rows > 0 && columns > 0 && column_stride >= rows && batch > 0 && batch_stride >= 0 &&
        OF_LAYOUT(int32_t, ORDER) == CUBLASLT_ORDER_COL && is_on_device(start, extent() * data.itemsize);
    if (operation == CUBLAS_OP_T) std::swap(rows, columns), std::swap(row_stride, column_stride);
  }
  size_t at(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * batch_stride + row * row_stride + column * column_stride;
  }
  size_t extent() const { return at(batch - 1, rows - 1, columns - 1) + 1; }
};

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  *handle = (cublasLtHandle_t)counts;
  return has_context() ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

// Its algorithm needs all the alignment and workspace that it has been promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
    cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t wish, int most,
    cublasLtMatmulHeuristicResult_t results[], int *found) {
  size_t workspace = PREFERRED(uint64_t, MAX_WORKSPACE_BYTES);
  *found = std::min(most, 1);
  results[0] = {{{PREFERRED(uint32_t, MIN_ALIGNMENT_A_BYTES), PREFERRED(uint32_t, MIN_ALIGNMENT_B_BYTES),
      PREFERRED(uint32_t, MIN_ALIGNMENT_C_BYTES), PREFERRED(uint32_t, MIN_ALIGNMENT_D_BYTES), workspace}}, workspace};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul, const void *alpha, const void *A,
    cublasLtMatrixLayout_t of_a, const void *B, cublasLtMatrixLayout_t of_b, const void *beta, const void *C,
    cublasLtMatrixLayout_t, void *D, cublasLtMatrixLayout_t of_d, const cublasLtMatmulAlgo_t *algorithm, void *workspace,
    size_t workspace_bytes, cudaStream_t stream) {
  Matrices a(A, of_a, OF_MATMUL(TRANSA)), b(B, of_b, OF_MATMUL(TRANSB)), d(D, of_d, CUBLAS_OP_N);
  int compute = OF_MATMUL(COMPUTE_TYPE);
  bool is_double = compute == CUBLAS_COMPUTE_64F;
  a.data.is_tf32 = b.data.is_tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  const void *pointers[] = {A, B, C, D};
  for (int i = 0; i < 4; i++)
    if ((uintptr_t)pointers[i] % algorithm->data[i]) return CUBLAS_STATUS_NOT_SUPPORTED;
  bool has_types = (is_double || compute == CUBLAS_COMPUTE_32F || (a.data.is_tf32 && a.data.itemsize == 4)) &&
      OF_MATMUL(SCALE_TYPE) == (is_double ? CUDA_R_64F : CUDA_R_32F) && d.data.itemsize == (is_double ? 8 : 4) &&
      a.data.itemsize == b.data.itemsize && is_double == (a.data.itemsize == 8);
  bool has_sizes = a.is_sound && b.is_sound && d.is_sound && a.rows == d.rows && a.columns == b.rows &&
      b.columns == d.columns && a.batch == d.batch && b.batch == d.batch;
  bool has_room = workspace_bytes >= algorithm->data[4] && is_on_device(workspace, workspace_bytes);
  if (handle != (cublasLtHandle_t)counts || !has_context() || !has_types || !has_sizes || !has_room ||
      !are_one_and_zero(alpha, beta, is_double))
    return CUBLAS_STATUS_INVALID_VALUE;
  for (auto &factor : {a, b})
    if (d.data.overlaps(d.extent(), factor.data, factor.extent())) return CUBLAS_STATUS_INVALID_VALUE;
  enqueue(stream, [=] {
    auto left = a.data.read(a.extent()), right = b.data.read(b.extent());
    for (int64_t m = 0; m < d.batch; m++)
      for (int64_t j = 0; j < d.columns; j++) {
        std::vector<double> sums(d.rows);
        for (int64_t k = 0; k < a.columns; k++)
          for (int64_t i = 0; i < d.rows; i++) sums[i] += left[a.at(m, i, k)] * right[b.at(m, k, j)];
        for (int64_t i = 0; i < d.rows; i++) d.data.write(d.at(m, i, j), sums[i]);
      }
  });
  count(a.data);
  return CUBLAS_STATUS_SUCCESS;
}

// ---- cuDNN

struct cudnnContext { cudaStream_t stream; std::set<std::vector<int>> seen; };
static const size_t WORKSPACE = 12345;
static const int LATE_REFUSAL = 3;  // an algorithm that seems to work until it is run

struct Tensor {  // with three axes after the channels
  cudnnDataType_t type;
  int rank, sizes[5], strides[5] = {};

  Tensor(cudnnTensorDescriptor_t tensor) {
    cudnnGetTensorNdDescriptor(tensor, 5, &type, &rank, sizes, strides);
    std::fill(sizes + rank, sizes + 5, 1);
  }
  Tensor(cudnnFilterDescriptor_t filter) {
    cudnnTensorFormat_t format;
    cudnnGetFilterNdDescriptor(filter, 5, &type, &format, &rank, sizes);
    std::fill(sizes + rank, sizes + 5, 1);
    int stride = format == CUDNN_TENSOR_NHWC;
    for (int axis : {1, 4, 3, 2, 0}) strides[axis] = stride, stride *= sizes[axis];
  }
  int itemsize() const { return type == CUDNN_DATA_BFLOAT16 ? 2 : type == CUDNN_DATA_FLOAT ? 4 : 8; }
  size_t at(size_t a, size_t b, size_t c, size_t d, size_t e) const {
    return a * strides[0] + b * strides[1] + c * strides[2] + d * strides[3] + e * strides[4];
  }
  size_t extent() const { return at(sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1, sizes[4] - 1) + 1; }
};

static cudnnStatus_t convolve(cudnnHandle_t handle, bool is_gradient, const void *alpha, const void *beta,
    cudnnTensorDescriptor_t of_x, const void *X, cudnnFilterDescriptor_t of_w, const void *W, cudnnTensorDescriptor_t of_y,
    const void *Y, cudnnConvolutionDescriptor_t convolution, int algorithm, void *workspace, size_t workspace_bytes) {
  Tensor x(of_x), w(of_w), y(of_y);
  int rank, groups, pads[3] = {}, strides[3] = {}, dilations[3] = {}, expected[5] = {1, 1, 1, 1, 1};
  cudnnConvolutionMode_t mode;
  cudnnDataType_t sums;
  cudnnMathType_t math;
  cudnnGetConvolutionNdDescriptor(convolution, 3, &rank, pads, strides, dilations, &mode, &sums);
  cudnnGetConvolutionGroupCount(convolution, &groups), cudnnGetConvolutionMathType(convolution, &math);
  if (auto status = cudnnGetConvolutionNdForwardOutputDim(convolution, of_x, of_w, x.rank, expected)) return status;
  int itemsize = x.itemsize();
  if (itemsize == 8 || algorithm == LATE_REFUSAL) return CUDNN_STATUS_NOT_SUPPORTED;
  if (((uintptr_t)X | (uintptr_t)W | (uintptr_t)Y | (uintptr_t)workspace) % 16) return CUDNN_STATUS_BAD_PARAM;
  std::vector<int> problem{is_gradient, itemsize, math};
  for (auto &each : {x, w, y}) problem.insert(problem.end(), each.sizes, each.sizes + 5);
  if (handle->seen.insert(problem).second && is_capturing(handle->stream)) return CUDNN_STATUS_EXECUTION_FAILED;
  bool is_tf32 = itemsize == 4 && math != CUDNN_FMA_MATH;
  Data image{X, itemsize, is_tf32}, filters{W, itemsize, is_tf32}, maps{Y, itemsize, is_tf32};
  bool has_types = x.type == w.type && x.type == y.type && sums == CUDNN_DATA_FLOAT;
  bool has_sizes = !memcmp(expected, y.sizes, sizeof expected) && x.sizes[1] == groups * w.sizes[1] &&
      is_on_device(X, x.extent() * itemsize) && is_on_device(W, w.extent() * itemsize) &&
      is_on_device(Y, y.extent() * itemsize) && w.strides[1] && !(pads[0] | pads[1] | pads[2]);
  if (!has_context() || !has_types || !has_sizes || mode != CUDNN_CROSS_CORRELATION || algorithm != 1 ||
      workspace_bytes < WORKSPACE || !is_on_device(workspace, workspace_bytes) || !are_one_and_zero(alpha, beta, false))
    return CUDNN_STATUS_BAD_PARAM;
  if (maps.overlaps(y.extent(), filters, w.extent()) ||
      image.overlaps(x.extent(), is_gradient ? filters : maps, (is_gradient ? w : y).extent()))
    return CUDNN_STATUS_BAD_PARAM;
  enqueue(handle->stream, [=] {
    auto pixels = image.read(x.extent());
    auto weights = is_gradient ? std::vector<double>(w.extent()) : filters.read(w.extent());
    auto results = is_gradient ? maps.read(y.extent()) : std::vector<double>(y.extent());
#define OVER(i, size) for (int i = 0; i < size; i++)
    OVER(n, y.sizes[0]) OVER(p, y.sizes[2]) OVER(q, y.sizes[3]) OVER(r, y.sizes[4]) OVER(k, y.sizes[1])
    OVER(t, w.sizes[2]) OVER(u, w.sizes[3]) OVER(v, w.sizes[4]) {
      const double *pixel = &pixels[x.at(n, k / (y.sizes[1] / groups) * w.sizes[1], p * strides[0] + t * dilations[0],
          q * strides[1] + u * dilations[1], r * strides[2] + v * dilations[2])];
      double *weight = &weights[w.at(k, 0, t, u, v)], &result = results[y.at(n, k, p, q, r)], sum = 0, factor = result;
      if (is_gradient) OVER(c, w.sizes[1]) weight[c] += pixel[c * x.strides[1]] * factor;
      else OVER(c, w.sizes[1]) sum += pixel[c * x.strides[1]] * weight[c];
      result += sum;
    }
    auto &written = is_gradient ? weights : results;
    for (size_t i = 0; i < written.size(); i++) (is_gradient ? filters : maps).write(i, written[i]);
  });
  count(image);
  return CUDNN_STATUS_SUCCESS;
}

// Of these, only number 1 works, repeats its results and is neither an FFT nor Winograd's.
template <class Performance> static cudnnStatus_t rank(int most, int *found, Performance *ranked) {
  using Algorithm = decltype(ranked->algo);
  Performance all[] = {{Algorithm(2), CUDNN_STATUS_NOT_SUPPORTED, 0, 0, CUDNN_DETERMINISTIC},
      {Algorithm(0), CUDNN_STATUS_SUCCESS, 0, 0, CUDNN_NON_DETERMINISTIC},
      {Algorithm(4), CUDNN_STATUS_SUCCESS, 0, 0, CUDNN_DETERMINISTIC},
      {Algorithm(5), CUDNN_STATUS_SUCCESS, 0, 0, CUDNN_DETERMINISTIC},
      {Algorithm(LATE_REFUSAL), CUDNN_STATUS_SUCCESS, 0, 0, CUDNN_DETERMINISTIC},
      {Algorithm(1), CUDNN_STATUS_SUCCESS, 0, 0, CUDNN_DETERMINISTIC}};
  std::copy_n(all, *found = std::min(most, 6), ranked);
  return CUDNN_STATUS_SUCCESS;
}
static cudnnStatus_t workspace_of(int algorithm, size_t *bytes) {
  *bytes = WORKSPACE;
  return algorithm == 4 ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

using Image = const cudnnTensorDescriptor_t;
using Filters = const cudnnFilterDescriptor_t;
using Convolution = const cudnnConvolutionDescriptor_t;

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  *handle = new cudnnContext();
  return has_context() ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_INITIALIZED;
}
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return handle->stream = stream, CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, Image, Filters, Convolution, Image, const int most,
    int *found, cudnnConvolutionFwdAlgoPerf_t *ranked) {
  return rank(most, found, ranked);
}
cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnnHandle_t, Image, Image, Convolution, Filters,
    const int most, int *found, cudnnConvolutionBwdFilterAlgoPerf_t *ranked) {
  return rank(most, found, ranked);
}
cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Image, Filters, Convolution, Image,
    cudnnConvolutionFwdAlgo_t algorithm, size_t *bytes) {
  return workspace_of(algorithm, bytes);
}
cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, Image, Image, Convolution, Filters,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t *bytes) {
  return workspace_of(algorithm, bytes);
}
cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, Image of_x, const void *x, Filters of_w,
    const void *w, Convolution convolution, cudnnConvolutionFwdAlgo_t algorithm, void *workspace, size_t bytes,
    const void *beta, Image of_y, void *y) {
  return convolve(handle, false, alpha, beta, of_x, x, of_w, w, of_y, y, convolution, algorithm, workspace, bytes);
}
cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha, Image of_x, const void *x,
    Image of_y, const void *y, Convolution convolution, cudnnConvolutionBwdFilterAlgo_t algorithm, void *workspace,
    size_t bytes, const void *beta, Filters of_w, void *w) {
  return convolve(handle, true, alpha, beta, of_x, x, of_w, w, of_y, y, convolution, algorithm, workspace, bytes);
}
