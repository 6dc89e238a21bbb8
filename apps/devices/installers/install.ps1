# Installs the skillnote command in %LOCALAPPDATA%\skillnote\bin, or in $env:SKILLNOTE_BIN_DIR. It changes nothing else.
& {
  $address = '@ADDRESS@'
  $checksum = '@CHECKSUM@'

  $python = $null
  foreach ($name in 'py', 'python', 'python3') {
    if (-not (Get-Command $name -CommandType Application -ErrorAction SilentlyContinue)) { continue }
    try { & $name -I -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>$null | Out-Null } catch { continue }
    if ($LASTEXITCODE -eq 0) { $python = $name; break }
  }
  $ErrorActionPreference = 'Stop'
  $ProgressPreference = 'SilentlyContinue'
  if (-not $python) { throw 'skillnote needs Python 3.9 or later on the PATH.' }

  $folder = if ($env:SKILLNOTE_BIN_DIR) { $env:SKILLNOTE_BIN_DIR } else { Join-Path $env:LOCALAPPDATA 'skillnote\bin' }
  $folder = [IO.Directory]::CreateDirectory($ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($folder)).FullName
  $draft = [IO.Path]::GetTempFileName()
  try {
    Invoke-WebRequest -UseBasicParsing -Uri "$address/client/skillnote.pyz" -OutFile $draft
    if ((Get-FileHash -Algorithm SHA256 -LiteralPath $draft).Hash -ne $checksum) {
      throw 'The download does not match its checksum, so nothing was installed.'
    }
    [IO.File]::Copy($draft, (Join-Path $folder 'skillnote.pyz'), $true)
  } finally {
    [IO.File]::Delete($draft)
  }

  # One for cmd and PowerShell, and one for Git's bash, which some agents run their commands in.
  [IO.File]::WriteAllText((Join-Path $folder 'skillnote.cmd'), "@$python -I `"%~dp0skillnote.pyz`" %*`r`n")
  [IO.File]::WriteAllText((Join-Path $folder 'skillnote'), "#!/bin/sh`nexec $python -I `"`$0.pyz`" `"`$@`"`n")
  Write-Output "Installed skillnote in $folder."
  if (($env:PATH -split [IO.Path]::PathSeparator) -notcontains $folder) {
    Write-Output 'That folder is not on your PATH. Add it under "Edit environment variables for your account".'
  }
  Write-Output "Next: skillnote login $address"
}
