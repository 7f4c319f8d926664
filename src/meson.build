headers = include_directories('kernels', 'lasso', 'runtime', 'solve', '../gdcore/include')

# Compensated sums need every rounding as written; kernels fuse by calling `madd`.
arithmetic = ['-ffp-contract=off', '-fno-math-errno']

# Name: flags. Only these copies of the kernels use more than the baseline instruction set.
variants = {'baseline': ['-DVECTOR_BYTES=' + get_option('baseline_vector_bytes')]}
if host_machine.cpu_family() == 'x86_64'
  variants += {
    'avx2': ['-DVECTOR_BYTES=32', '-mavx2', '-mfma'],
    'avx512': ['-DVECTOR_BYTES=64', '-mavx512f', '-mfma'],
  }
endif

kernel_sources = files(
  'kernels/by_code.c',
  'kernels/cholesky.c',
  'kernels/coded.c',
  'kernels/compensated.c',
  'kernels/family.c',
  'kernels/fractions.c',
  'kernels/gather.c',
  'kernels/gradient.c',
  'kernels/gradient_by_columns.c',
  'kernels/gradient_by_rows.c',
  'kernels/groups.c',
  'kernels/lagged.c',
  'kernels/lane_factor.c',
  'kernels/lanes.c',
  'kernels/medians.c',
  'kernels/moments.c',
  'kernels/narrow.c',
  'kernels/pack.c',
  'kernels/sliding.c',
  'kernels/sparse.c',
  'kernels/spread.c',
  'kernels/table.c',
  'kernels/tile.c',
  'kernels/triangle.c',
  'kernels/windows.c',
  'kernels/within.c',
)

# The gradient kernels inline many loops, and by default GCC allocates registers for only 100.
kernel_flags = arithmetic + cc.get_supported_arguments('--param=ira-max-loops-num=2000', '-Wno-psabi')

kernels = []
foreach name, flags : variants
  foreach suffix, build : {'': [kernel_sources, []], '_rough': [files('kernels/moments.c'), ['-DROUGH']]}
    kernels += static_library(
      name + suffix,
      build[0],
      c_args: kernel_flags + flags + build[1] + ['-DVARIANT=' + name],
      include_directories: headers,
      gnu_symbol_visibility: 'hidden',
      override_options: ['warning_level=2'],
    )
  endforeach
endforeach

openmp = dependency('openmp', required: get_option('openmp'), language: 'c')

# _OPENMP does not tell whether GCC's runtime can pause.
fork_flags = []
if openmp.found() and cc.get_id() == 'gcc' and cc.has_function('omp_pause_resource_all', dependencies: openmp)
  fork_flags += '-DGD_PAUSE_BEFORE_FORK'
endif

numpy_include = run_command(python, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()

python.extension_module(
  '_gdcore',
  '_gdcore.pyx',
  'runtime/descent.c',
  'runtime/dispatch.c',
  'runtime/inspect.c',
  'runtime/labels.c',
  'runtime/indicators.c',
  'runtime/memory.c',
  'runtime/parallel.c',
  'runtime/passes.c',
  'runtime/reduce.c',
  'runtime/team.c',
  'lasso/active_set.c',
  'lasso/basis.c',
  'lasso/coordinates.c',
  'lasso/lasso.c',
  'solve/block.c',
  'solve/cells.c',
  'solve/levels.c',
  'solve/costs.c',
  'solve/dependence.c',
  'solve/effects.c',
  'solve/factor.c',
  'solve/fit.c',
  'solve/inverse.c',
  'solve/iterate.c',
  'solve/jacobi.c',
  'solve/laplacian.c',
  'solve/members.c',
  'solve/moments.c',
  'solve/refine.c',
  'solve/scale.c',
  'solve/solve.c',
  'solve/summary.c',
  'solve/ties.c',
  'solve/variances.c',
  'solve/workspace.c',
  c_args: arithmetic + fork_flags + [
    '-I' + numpy_include,
    '-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION',
    '-DGD_VERSION="@0@"'.format(meson.project_version()),
  ],
  cython_args: ['-I', meson.project_source_root() / 'gdcore/include'],
  include_directories: headers,
  link_with: kernels,
  dependencies: [openmp, dependency('threads'), cc.find_library('m', required: false)],
  install: true,
)

python.extension_module(
  '_gdcore_blas',
  '_gdcore_blas.pyx',
  cython_args: ['-I', meson.project_source_root() / 'gdcore/include'],
  include_directories: headers,
  install: true,
)
